"""Jobs on Java 8, beside the same JAR under its plain `java`."""

import subprocess

import pytest

from devenv.java import compile_classes, write_jar
from devenv.site import start_record
from devenv.tools import java_home
from tests.jobs.test_parity import in_a_pod

pytestmark = pytest.mark.slow

SOURCE = """class Old {
  public static void main(String[] args) throws Exception {
    System.out.println(System.getProperty("java.specification.version") + System.getProperty("a.b"));
    System.out.println(java.util.Arrays.toString(args) + System.getenv("A"));
    if (args[0].equals("throw")) throw new IllegalStateException("no sales");
    if (args[0].equals("heap")) System.out.println(Runtime.getRuntime().maxMemory() >> 20);
    if (args[0].equals("allocate")) new Thread(() -> System.out.println(new byte[1 << 30].length)).start();
    if (args[0].equals("block")) {
      Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook ran")));
      Thread.currentThread().join();
    }
  }
}"""


@pytest.fixture
def old(site, job, jars):
    write_jar(jars / "old.jar", compile_classes(SOURCE, release=8), "Main-Class: Old\n")
    image = site.cluster.java_image(8)
    return lambda more, **options: job(f"jar='old.jar', image={image!r}, {more}", **options)


@pytest.mark.parametrize("env", [{}, {"A": "a new JVM"}], ids=["booted", "new"])
@pytest.mark.parametrize("word", ["grün 日本", "throw"])
def test_it_runs_as_under_java_cold_and_warm(site, old, jars, word, env):
    command = [java_home(8) / "bin" / "java", "-Da.b=c", "-jar", jars / "old.jar", word]
    done = subprocess.run(command, env={"LANG": "C.UTF-8", **env}, capture_output=True, encoding="utf-8")
    assert done.stdout.startswith("1.8c\n")
    site.clear()
    for start in ("cold", "warm"):
        task = old(f"args=[{word!r}], properties={{'a.b': 'c'}}, env={env}", warm_pods=1)
        direct = done.returncode, done.stdout.splitlines(), done.stderr.splitlines(), None
        assert (in_a_pod(task), start_record(task)["start"]) == (direct, start), task.describe()
        site.wait_until_warm(1)


@pytest.mark.parametrize("more", ["", "env={'A': 'b'}", "entrypoint=['env']"])
def test_it_gets_the_default_heap(old, more):
    task = old(f"args=['heap'], resources={{'limits': {{'memory': '1Gi'}}}}, {more}").wait()
    assert task.state == "success", task.describe()
    # The process node has no cgroup, so a share is one of the machine's memory.
    assert int(task.events("task.stdout")[-1]) > 600


@pytest.mark.parametrize("env", [{}, {"A": "a new JVM"}], ids=["booted", "new"])
def test_a_thread_that_runs_out_of_memory_ends_the_job(old, env):
    task = old(f"args=['allocate'], jvm_args=['-Xmx32m'], env={env}").wait()
    assert "HeapExhausted: " in task.text(), task.describe()


def test_its_threads_are_dumped_at_the_time_limit_and_its_hooks_run(old):
    printed = "\n".join(old("args=['block'], task_timeout=3").wait().events("task.stdout"))
    assert printed.index("\tat Old.main(") < printed.index("hook ran")
