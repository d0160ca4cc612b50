"""`files` from the worker, through the operator's cache, to a program in a pod."""

import os
import shutil
import subprocess

import pytest

from devenv.java import compile_classes, probe_after, write_jar
from devenv.tools import java_home

LIST = """
import java.nio.file.*;

class List {
  public static void main(String[] args) throws Exception {
    for (String folder : args) {
      for (Path path : (Iterable<Path>) Files.walk(Path.of(folder)).sorted()::iterator) {
        int hash = Files.isDirectory(path) ? 0 : java.util.Arrays.hashCode(Files.readAllBytes(path));
        System.out.printf("%s %d %b %b%n", path, hash, Files.isExecutable(path), Files.isSymbolicLink(path));
      }
    }
  }
}
"""


@pytest.fixture
def dags(tmp_path):
    dags = write_jar(tmp_path / "v1/list.jar", compile_classes(LIST), "Main-Class: List\n").parent
    (dags / "my data/empty").mkdir(parents=True)
    (dags / "my data/ключ.p12").write_bytes(os.urandom(600_000))
    (dags / "my data/run").touch(0o755)
    (dags / "my data/link").symlink_to("run")
    return dags


def test_a_job_finds_what_it_does_when_run_directly_and_a_new_checkout_is_not_sent(site, dags):
    java = [java_home() / "bin/java", "-jar", "list.jar", "my data"]
    direct = subprocess.check_output(java, cwd=dags, env={"LANG": "C.UTF-8"}, text=True).splitlines()
    uploaded = []
    for folder in (dags, shutil.copytree(dags, dags.with_name("v2"), symlinks=True)):
        task = site.start_job(folder, "jar='list.jar', args=['my data'], files=['my data']").wait()
        assert task.events("task.stdout") == direct, task.describe()
        uploaded.append(site.release.metrics()["jvmpods_jar_upload_bytes_total"])
    assert uploaded[1] == uploaded[0] > 600_000


@pytest.mark.slow
def test_an_sdk_task_and_a_parse_get_the_files_of_the_kwargs(site, tmp_path):
    (tmp_path / "note").write_text("a note")
    show = 'System.out.println(java.nio.file.Files.readString(java.nio.file.Path.of("conf/a")));'
    bundle, files = probe_after(tmp_path / "bundle", show), {str(tmp_path / "note"): "conf/a"}
    assert site.run(bundle=bundle, files=files).events("task.stdout") == ["a note"]
    assert "a note" in site.parse(bundle / "probe.jar", files=files).wait().text()
