"""Real JVMs under the entrypoint, with no cluster: scripts that pass their arguments on, and others."""

import contextlib

import pytest

from devenv.java import compile_classes, write_jar
from devenv.tools import java_home
from jvmpods_link.protocol.constants import Cause
from tests.unit.task_container import USUAL, TaskContainer, job_input, script

PROGRAM = """class Program {
  public static void main(String[] args) throws Exception {
    System.out.println("ran " + args[0]);
    if (args[0].equals("long")) Thread.sleep(600_000);
    if (args[0].equals("helper")) Thread.sleep(700);
  }
}"""
PLACES = ["entrypoint", "java_executable"]


@pytest.fixture
def start(tmp_path):
    jar = write_jar(tmp_path / "program.jar", compile_classes(PROGRAM))

    def with_script(place, text, **settings):
        """In `text`, GIVEN is the java command that was asked for, and OWN the script's own."""
        given = '"$@"' if place == "entrypoint" else 'java "$@"'
        path = script(
            tmp_path / "start", text.replace("GIVEN", given).replace("OWN", f"java -cp {jar} Program")
        )
        first = [path, "java"] if place == "entrypoint" else [path]
        env = {**USUAL, "PATH": f"{java_home()}/bin:/usr/bin:/bin"}
        container = stack.enter_context(TaskContainer(tmp_path))
        settings = {"job": True, "wrapperWords": len(first) - 1, **settings}
        return container.start([*first, "-classpath", jar, "Program"], env, **settings)

    with contextlib.ExitStack() as stack:
        yield with_script


def outcome(container):
    container.jvm.channels.write(job_input(["given"]))
    return container.finish(), container.jvm.cause


@pytest.mark.parametrize("place", PLACES)
def test_a_jobs_script_runs_once_and_not_before_it_has_a_task(start, tmp_path, place):
    container = start(place, "echo once >>runs; exec OWN short")
    container.until(lambda: container.jvm.ready or container.jvm.ended)
    assert not (tmp_path / "runs").exists()
    assert outcome(container)[1] is Cause.ARGUMENTS_IGNORED
    assert (tmp_path / "runs").read_text() == "once\n"


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("text", ["exec OWN long", 'exec OWN long "$@"', "OWN short", "true"])
def test_one_that_runs_a_program_of_its_own_fails_at_once(start, place, text):
    assert outcome(start(place, text, startupTimeout=600))[1] is Cause.ARGUMENTS_IGNORED


def test_one_whose_own_jvm_is_its_child_is_stopped_before_the_timeout(start):
    assert outcome(start("entrypoint", "OWN long; true", startupTimeout=1))[1] is Cause.ARGUMENTS_IGNORED


@pytest.mark.parametrize("place", PLACES)
def test_so_does_that_of_an_sdk_task(start, place):
    container = start(place, "exec OWN long", job=False)
    container.finish()
    assert container.jvm.cause is Cause.ARGUMENTS_IGNORED


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("text", ["exec GIVEN", "GIVEN; exit $?", "OWN helper; exec GIVEN"])
def test_one_that_passes_them_on_works(start, place, text):
    assert outcome(container := start(place, text)) == (0, None)
    assert container.output.count(b"ran given\n") == 1


@pytest.mark.parametrize("place", PLACES)
def test_one_that_gives_up_before_its_last_line_has_its_own_exit_code(start, place):
    assert outcome(start(place, "false || exit 5; exec GIVEN")) == (5, None)
