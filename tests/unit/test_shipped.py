"""A job's `command` under the real entrypoint, against running it directly."""

import multiprocessing
import subprocess
from pathlib import Path

import pytest

from devenv.java import compile_classes, write_jar
from devenv.tools import java_home
from jvmpods_link.protocol.constants import Cause
from jvmpods_link.sidecar.command_output import CommandOutput
from jvmpods_link.sidecar.preparation import NotPrepared
from tests.unit.task_container import SHELLS, TaskContainer, as_pid_1, job_input, script

SOURCE = """class App {
  static Object kept;
  public static void main(String[] args) throws Exception {
    if (args[0].equals("show")) {
      System.out.println(System.getProperty("a") + " " + System.getProperty("b"));
    } else if (args[0].equals("hoard")) {
      kept = new long[1 << 28];
    } else if (args[0].equals("block")) {
      Runtime.getRuntime().addShutdownHook(new Thread(App::hook));
      System.out.println("blocking");
      Thread.sleep(600_000);
    }
  }
  static void hook() {
    try {
      Thread.sleep(700);
      new java.io.File("hook ran").createNewFile();
    } catch (Exception error) {
      throw new AssertionError(error);
    }
  }
}"""
DEFAULT_HEAP = "-XX:MaxRAMPercentage=70"
COMMAND = {"job": True, "runsCommand": True, "hardened": False}
JAVA = "java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
# Of 1 GiB. The flag that says so is hidden from the sidecar, as a cgroup's limit would be.
HEAP = f"{JAVA} -XX:MaxRAM=1g $JAVA_OPTS -XX:+PrintFlagsFinal -version 2>&1 | grep ' MaxHeapSize '"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return str(
        write_jar(
            tmp_path_factory.mktemp("app") / "app.jar",
            compile_classes(SOURCE, release=8),
            "Main-Class: App\n",
        )
    )


@pytest.fixture
def container(request, tmp_path):
    with TaskContainer(tmp_path, getattr(request, "param", "dash")) as container:
        yield container


def own_env():
    return {"PATH": f"{java_home()}/bin:/usr/bin:/bin", "HOME": "/"}


def give(container, command, **given):
    container.until(lambda: container.jvm.ready)
    container.jvm.channels.write(job_input(command=list(map(str, command)), **given))
    return container


def start(container, command, jvm_args=(), sandbox=(), settings=None, **given):
    marker = {"JVMPODS_DEFAULT_HEAP": DEFAULT_HEAP} if DEFAULT_HEAP in jvm_args else {}
    container.start(jvm_args, own_env() | marker, sandbox, **COMMAND, **settings or {})
    return give(container, command, **given)


def directly(command, folder, env=None):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=folder, env=own_env() | (env or {}), check=False, **options)
    return done.returncode, done.stdout


@pytest.mark.parametrize("container", SHELLS, indirect=True)
@pytest.mark.parametrize(
    "command",
    [
        [
            "sh",
            "-c",
            'env | sort; pwd; umask; ls /proc/self/fd; printf "<%s>" "$@"',
            "x",
            "",
            "a b",
            "$(y)",
            "\n",
        ],
        ["sh", "-c", "absent-program"],
        ["sh", "-c", "exit 126"],
    ],
    ids=["surroundings", "127", "126"],
)
def test_it_runs_as_it_would_directly(container, tmp_path, command):
    (folder := tmp_path / "a 'b'").mkdir()
    start(container, command[:2], args=command[2:], env={"A": "b"}, settings={"workingDir": str(folder)})
    assert (container.finish(), container.output) == directly(command, folder, {"A": "b"})


@pytest.mark.parametrize("name", ["run", "./run", "bin/../run"])
def test_it_is_found_from_the_working_folder(container, tmp_path, name):
    (tmp_path / "work/bin").mkdir(parents=True)
    script(tmp_path / "work/run", "echo ran")
    start(container, [name], settings={"workingDir": str(tmp_path / "work")})
    assert (container.finish(), container.output) == (0, b"ran\n")


@pytest.mark.parametrize(("hardened", "home"), [(False, b"/\n"), (True, b"/tmp\n")])
def test_only_a_hardened_user_gets_a_name_and_a_home(container, tmp_path, hardened, home):
    script(tmp_path / "id", "exit 1")
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "HOME": "/"}
    give(container.start([], env, **COMMAND | {"hardened": hardened}), ["printenv", "HOME"]).finish()
    assert (container.output, (tmp_path / "socket").exists()) == (home, hardened)


def test_the_kwarg_entrypoint_goes_before_it(container):
    container.start(["echo", "first"], own_env(), **COMMAND, wrapperWords=2)
    assert (give(container, ["absent"], args=["last"]).finish(), container.output) == (
        0,
        b"first absent last\n",
    )


@pytest.mark.parametrize(
    ("command", "content", "expected"),
    [
        (["secret"], None, "`secret` was not found (the working folder is"),
        (["bin/secret"], None, "`bin/secret` was not found"),
        ([""], None, "was not found"),
        (["/usr"], None, "is a folder"),
        (["/etc/passwd"], None, "is not executable"),
        (
            ["secret --password swordfish"],
            None,
            "`secret ...` was not found, and looks like a whole command line",
        ),
        (["secret=swordfish", "java"], None, "`secret=` was not found"),
        (["./secret"], b"#!/bin/sh\r\n: >ran\r\n", "CRLF"),
        (["sh", "secret"], b": >ran\r\n", "`sh secret` is a script with CRLF"),
        (["./secret"], b"\xef\xbb\xbf#!/bin/sh\n: >ran\n", "BOM"),
        (["./secret"], b"#! /bin/absent -e\n", "the image lacks (/bin/absent)"),
        (["./secret"], b"#!/usr/bin/env absent\n", "the image lacks (absent)"),
        (["./secret"], Path("/bin/true").read_bytes().replace(b"/ld-", b"/ld-x", 1), "the image lacks (/lib"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_that_cannot_start_is_refused_and_named_to_the_worker_alone(
    container, tmp_path, command, content, expected
):
    if content:
        script(tmp_path / "secret", "").write_bytes(content)
    with pytest.raises(NotPrepared) as refusal:
        start(container, command).finish()
    assert (refusal.value.cause, expected in container.jvm.refusal) == (Cause.CANNOT_START, True), (
        container.jvm.refusal
    )
    assert "secret" not in str(refusal.value)
    assert "swordfish" not in container.jvm.refusal
    assert container.jvm.entrypoint.child_pid is None


@pytest.mark.parametrize(
    "settings", [COMMAND, {"job": True, "runsJar": True}, {}], ids=["command", "jar", "sdk"]
)
def test_a_missing_working_folder_is_refused_before_there_is_a_task(container, settings):
    container.start(["java", "-classpath", "a.jar", "Main"], own_env(), workingDir="/absent", **settings)
    with pytest.raises(NotPrepared, match="/absent does not exist"):
        container.until(lambda: container.jvm.ready)


def test_a_jar_starts_in_its_working_folder_and_finds_its_options_there(container, tmp_path, app):
    (folder := tmp_path / "work").mkdir()
    (folder / "options").write_text("-Da=found")
    container.start(
        ["java", "@options", "-jar", app], own_env(), job=True, runsJar=True, workingDir=str(folder)
    )
    assert (give(container, [], args=["show"]).finish(), container.output) == (0, b"found null\n")


@pytest.mark.parametrize(
    ("env", "mebibytes"),
    [
        ({}, 718),
        ({"JAVA_OPTS": "-Xmx64m"}, 64),
        ({"JAVA_OPTS": "-XX:MaxRAMPercentage=50"}, 512),
        ({"JAVA_OPTS": "-XX:MaxRAMFraction=2"}, 512),
        ({"JAVA_TOOL_OPTIONS": "-XX:MaxRAMPercentage=50"}, 512),
    ],
    ids=str,
)
def test_a_scripts_jvm_has_the_default_heap_unless_the_user_chooses_one(container, tmp_path, env, mebibytes):
    assert start(container, [script(tmp_path / "run", HEAP)], [DEFAULT_HEAP], env=env).finish() == 0
    assert int(container.output.split()[3]) >> 20 == mebibytes


@pytest.mark.parametrize("env", [{}, {"JAVA_TOOL_OPTIONS": "-Da=lost\n-ea"}], ids=["unset", "set"])
@pytest.mark.parametrize("scripted", [True, False])
def test_options_reach_its_jvm_which_prints_what_it_would_directly(container, tmp_path, app, scripted, env):
    value = 'it\'s "x"\n $y'
    command = [script(tmp_path / "run", f'{JAVA} "$@" 2>&1')] if scripted else JAVA.split()
    jvm_args = [DEFAULT_HEAP, "-server", "--add-opens", "java.base/java.lang=ALL-UNNAMED", "-Da=1"]
    start(container, command, jvm_args, args=["-jar", app, "show"], properties=[f"b={value}"], env=env)
    code, output = directly([*command, "-Da=1", f"-Db={value}", "-jar", app, "show"], tmp_path, env)
    assert (container.finish(), container.jvm.options_unread) == (code, False)
    assert sorted(container.output.splitlines()) == sorted(output.splitlines())
    assert ("heapPeak" in container.jvm.usage.totals()) == (not scripted)


@pytest.mark.parametrize(("jvm_args", "unread"), [([DEFAULT_HEAP], False), ([DEFAULT_HEAP, "-ea"], True)])
def test_options_of_the_users_that_no_jvm_has_read_are_reported(container, jvm_args, unread):
    assert (start(container, ["true"], jvm_args).finish(), container.jvm.options_unread) == (0, unread)


@pytest.mark.parametrize(
    ("version", "properties", "limit"),
    [
        (21, ["a=" + "x" * 70_000, "b=" + "x" * 70_000], "Linux's"),
        pytest.param(8, ["a=" + "x" * 1020], "Java 8's", marks=pytest.mark.slow),
        pytest.param(8, [f"a{number}=" for number in range(65)], "Java 8's", marks=pytest.mark.slow),
    ],
    ids=["huge", "long", "many"],
)
def test_options_that_its_java_would_pass_over_are_refused(container, version, properties, limit):
    with pytest.raises(NotPrepared, match=f"past {limit} limit"):
        start(container, ["true"], properties=properties, env={"JAVA_HOME": str(java_home(version))}).finish()


@pytest.mark.slow
@pytest.mark.parametrize(("version", "length"), [(8, 900), (11, 2000), (25, 2000)])
@pytest.mark.parametrize("scripted", [True, False])
def test_any_java_takes_its_options_dumps_its_threads_and_runs_its_hooks(
    container, tmp_path, app, version, length, scripted
):
    java = java_home(version) / "bin/java"
    command = [script(tmp_path / "run", f'{java} "$@"; echo never')] if scripted else [java]
    given = {"args": ["-XshowSettings:properties", "-jar", app, "block"], "properties": ["a=" + "x" * length]}
    start(container, command, [DEFAULT_HEAP], as_pid_1(), env={"JAVA_HOME": str(java_home(version))}, **given)
    container.until(lambda: b"blocking" in container.output)
    container.dumps.request("1")
    container.until(lambda: container.reports)
    container.jvm.terminate()
    assert (container.finish(), (tmp_path / "hook ran").exists()) == (143, True)
    assert "at App.main" in container.reports[0]["part"]
    assert (b" a = " + b"x" * length in container.output, b"Picked up" in container.output) == (True, False)


@pytest.mark.slow
def test_a_modular_application_starts_with_our_agent(container, tmp_path):
    (tmp_path / "module-info.java").write_text("module app {}")
    (tmp_path / "Main.java").write_text(
        "package app; public class Main { public static void main(String[] a) { a = new String[1 << 28]; } }"
    )
    subprocess.run(
        [java_home() / "bin/javac", "-d", "app", "module-info.java", "Main.java"], cwd=tmp_path, check=True
    )
    assert start(container, [*JAVA.split(), "-Xmx16m", "-p", "app", "-m", "app/app.Main"]).finish() == 3


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_only_our_part_of_a_notice_is_taken_out_however_it_is_cut(size):
    notice = b"Picked up JAVA_TOOL_OPTIONS: "
    given = b"Pick -Da\n%s-Da\nx %s-Db -Da\n%s-Dc\nPicked" % (notice, notice, notice)
    output = CommandOutput(None, "-Da")
    shown = b"".join(output.feed(given[at : at + size]) for at in range(0, len(given), size)) + output.feed(
        b""
    )
    assert shown == b"Pick -Da\nx %s-Db \n%s-Dc\nPicked" % (notice, notice)


@pytest.mark.parametrize(
    ("text", "exhausted"),
    [(None, True), (f'{JAVA} "$@"; exit 9', True), (f'{JAVA} "$@"; exit 0', False), ("exit 3", False)],
)
def test_a_lack_of_memory_is_noticed(container, tmp_path, app, text, exhausted):
    command = [script(tmp_path / "run", text)] if text else JAVA.split()
    start(container, command, args=["-Xmx16m", "-jar", app, "hoard"]).finish()
    assert container.jvm.heap_exhausted == exhausted


@pytest.mark.parametrize(
    ("container", "text"),
    [("dash", '{} "$@"; echo never'), ("bash", '{} "$@" & wait'), ("busybox", '({} "$@" &); sleep 600')],
    indirect=["container"],
)
def test_a_scripts_jvm_dumps_its_threads_and_runs_its_hooks_to_their_end(container, tmp_path, app, text):
    start(container, [script(tmp_path / "run", text.format(JAVA)), "-jar", app, "block"], sandbox=as_pid_1())
    container.until(lambda: b"blocking" in container.output)
    container.dumps.before_stop(container.jvm.terminate)
    assert (container.finish(), (tmp_path / "hook ran").exists()) == (143, True)
    assert b"at App.main" in container.output


def test_what_outlives_its_script_is_killed_at_the_end_of_the_grace(container):
    start(container, ["sh", "-c", "(trap '' TERM; echo up; sleep 600) & wait"], sandbox=as_pid_1())
    container.until(lambda: b"up" in container.output)
    container.jvm.terminate()
    container.until(lambda: container.jvm.entrypoint.child_code)
    assert not container.jvm.ended
    container.jvm.kill()
    assert (container.finish(), container.process.wait(20)) == (137, 137)


def test_without_its_sidecar_the_hooks_still_run_to_their_end(container, tmp_path, app):
    def sidecar():
        give(container.start_sidecar(**COMMAND), ["sh", "-c", f"{JAVA} -jar {app} block; echo never"])
        container.until(lambda: b"blocking" in container.output)

    shell = container.start_entrypoint([], own_env(), as_pid_1(), grace=600)
    (process := multiprocessing.get_context("fork").Process(target=sidecar)).start()
    process.join()
    assert (process.exitcode, shell.wait(30), (tmp_path / "hook ran").exists()) == (0, 143, True)
