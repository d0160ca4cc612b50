"""A user that the image lacks, where the C library does not ask the sidecar's socket."""

import pytest

from devenv.java import LOGIN, compile_classes, write_jar
from devenv.tools import TOOLS, java_home
from jvmpods_link.sidecar import passwd
from tests.unit.task_container import USUAL, TaskContainer, as_pid_1, job_input

LIBRARY = TOOLS / "libnss_wrapper.so"
PROGRAM = f"""class Login {{ public static void main(String[] args) throws Exception {{
  {LOGIN}
  new ProcessBuilder("/usr/bin/id", "-un", "root").inheritIO().start().waitFor();
}} }}"""


def log_in(folder, env):
    jar = write_jar(folder / "login.jar", compile_classes(PROGRAM.replace("/tmp/", f"{folder}/")))
    (folder / "image-passwd").write_text("# The image's users\nroot:x:0:0:root:/root:/bin/sh\n\n")
    # Nothing is mounted at /var/run/nscd, which is as if the library had no client for it.
    sandbox = as_pid_1("--uid", "54321", "--ro-bind", folder / "image-passwd", "/etc/passwd")
    with TaskContainer(folder) as container:
        container.start([java_home(17) / "bin/java", "-classpath", jar, "Login"], USUAL, sandbox, job=True)
        container.jvm.channels.write(job_input(env=env))
        return container.finish(), container.output.decode()


@pytest.mark.skipif(not LIBRARY.exists(), reason="`make setup` found no nss_wrapper for this machine")
@pytest.mark.parametrize("env", [{}, {"LD_PRELOAD": "libm.so.6"}], ids=["one JVM", "a library of the job's"])
def test_it_has_an_entry_beside_the_images_own(tmp_path, monkeypatch, env):
    monkeypatch.setattr(passwd, "NSS_WRAPPER", LIBRARY)
    assert log_in(tmp_path, env) == (0, "jvmpods /home/a b\njvmpods grün-日本\nroot\n")


def test_a_library_that_cannot_be_loaded_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(passwd, "NSS_WRAPPER", __file__)
    assert "LD_PRELOAD" not in log_in(tmp_path, {})[1]
