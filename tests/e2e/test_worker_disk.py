"""No task needs what the worker keeps in its temporary folder."""

import shutil

import pytest

from devenv.java import compile_classes, write_jar
from devenv.probe import steps

WAITS = """
class Waits {
  public static void main(String[] args) throws Exception {
    System.out.println("begun");
    while (!new java.io.File(args[0]).exists()) Thread.sleep(50);
  }
}"""


@pytest.fixture
def temp(tmp_path):
    (tmp_path / "temp").mkdir()
    return tmp_path / "temp"


def test_an_sdk_task_outlasts_the_folder(site, temp):
    script = [steps.log("begun"), steps.wait_for_variable("cleaned"), steps.system_exit(7)]
    task = site.start(script, worker_env={"TMPDIR": str(temp)})
    task.wait_for_log("begun")
    shutil.rmtree(temp)
    site.variables["cleaned"] = "yes"
    assert "exited with code 7" in task.wait().retry_reason, task.describe()


def test_so_does_a_job_and_its_env_is_not_in_it(site, temp, tmp_path):
    (volume := tmp_path / "volume").mkdir()
    write_jar(volume / "waits.jar", compile_classes(WAITS), "Main-Class: Waits\n")
    volumes = [{"claim_name": site.cluster.claim(site.namespace, "waits", volume), "worker_path": volume}]
    arguments = f"jar='waits.jar', args=[{str(volume / 'end')!r}], env={{'A': 'in-the-env'}}"
    task = site.start_job(volume, arguments, jar_volumes=volumes, worker_env={"TMPDIR": str(temp)})
    task.wait_for_log("begun")
    assert [path for path in temp.rglob("*") if path.is_file() and b"in-the-env" in path.read_bytes()] == []
    shutil.rmtree(temp)
    (volume / "end").touch()
    assert task.wait().state == "success", task.describe()
