"""JARs that come in a Tree get a class-data archive, which no task's changes to its own copy can reach."""

import pytest

from devenv.java import compile_classes, write_jar
from devenv.release import WITH_ARCHIVES
from tests.e2e.test_class_archives import LOGGED, first_of_its_recipe

pytestmark = pytest.mark.slow

VALUES = WITH_ARCHIVES
MAIN = """import java.nio.file.*;
class Main { public static void main(String[] args) throws Exception {
  System.out.println(Class.forName("Dep").getDeclaredConstructor().newInstance());
  for (String line : Files.readAllLines(Path.of("/tmp/loaded"))) {
    if (line.startsWith("Dep ")) System.out.println(line.contains("(top)") ? "archive" : "jar");
  }
  Files.move(Path.of("dist/other.bin"), Path.of("dist/lib/dep.jar"), StandardCopyOption.REPLACE_EXISTING);
} }"""


def dependency(path, version):
    write_jar(path, compile_classes(f'class Dep {{ public String toString() {{ return "{version}"; }} }}'))


@pytest.mark.parametrize(
    "program",
    ["jar='dist/app.jar'", "classpath=['dist/app.jar', 'dist/lib/dep.jar', 'dist/conf'], main_class='Main'"],
    ids=["by a manifest", "before a folder"],
)
def test_a_later_task_gets_the_archive_of_the_bundles_own_bytes(module_site, tmp_path, program):
    def start():
        return module_site.start_job(tmp_path, f"{program}, files=['dist'], jvm_args={LOGGED}")

    write_jar(tmp_path / "dist/app.jar", compile_classes(MAIN), "Main-Class: Main\nClass-Path: lib/dep.jar\n")
    (tmp_path / "dist/conf").mkdir()
    (tmp_path / "dist/conf/app.conf").write_text("size = 1")
    dependency(tmp_path / "dist/lib/dep.jar", "v1")
    dependency(tmp_path / "dist/other.bin", "v0")
    assert first_of_its_recipe(module_site, start).events("task.stdout") == ["v1", "jar"]
    later = start().wait()
    assert (later.events("task.stdout"), later.events("task.stderr")) == (["v1", "archive"], [])
    # The same size, and in the pod the same time: all that the JVM itself would check.
    dependency(tmp_path / "dist/lib/dep.jar", "v2")
    assert start().wait().events("task.stdout") == ["v2", "jar"]
