import pytest

from devenv.java import compile_classes, write_jar

COUNTER = """
import java.nio.file.*;
class Counter {
  /** Prints numbered lines until the file that it is given exists, and pushes how many. */
  public static void main(String[] args) throws Exception {
    System.out.println("begun " + java.util.UUID.randomUUID());
    int count = 0;
    while (!Files.exists(Path.of(args[0]))) {
      System.out.println("line " + count++);
      Thread.sleep(50);
    }
    Files.writeString(Path.of("/airflow/xcom/return.json"), "" + count);
  }
}"""


@pytest.fixture(scope="module")
def module_values():
    # Above the link's ping interval, or a launch that waits for an earlier try is taken for abandoned.
    return {"workerGraceSeconds": 6}


@pytest.fixture
def site(module_site):
    return module_site


@pytest.fixture(scope="module")
def volume(module_release, tmp_path_factory):
    """With counter.jar. Pods see it through the claim `jobs`, so a test can end a job with a file."""
    folder = tmp_path_factory.mktemp("volume")
    write_jar(folder / "counter.jar", compile_classes(COUNTER), "Main-Class: Counter\n")
    module_release.cluster.claim(module_release.namespace, "jobs", folder)
    return folder
