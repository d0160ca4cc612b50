"""The task container's entrypoint, under each shell that images have, against running the command itself."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from devenv.tools import ROOT, busybox
from devenv.waiting import wait_for
from jvmpods_link.protocol.messages import Channel
from jvmpods_link.sidecar.jvm import Jvm
from jvmpods_link.transport.poller import Poller

SCRIPT = (ROOT / "link/jvmpods_link/sidecar/entrypoint.sh").read_text()
REPORT = """import json, sys
given = [*sys._xoptions, *sys.argv[1:-2]]
print(json.dumps([given, open("/proc/self/environ").read().split("\\0")[:-1]]))"""
USUAL = {"PATH": "/nowhere", "HOME": "/home/a b", "TZ": "Asia/Tokyo", "LANG": "C.UTF-8"}
AWKWARD = {
    **dict.fromkeys(["a.b", "a-b", "1a", "-i", "é", "a b", "$(x)"], "kept"),
    **dict.fromkeys(
        ["run", "logs", "comm", "grace", "name", "entry", "word", "original", "signalled"], "own"
    ),
    **dict.fromkeys(["IFS", "PS1", "PWD", "OLDPWD", "_", "RANDOM", "UID"], "x"),
    **dict.fromkeys(["java", "options", "on_oom"], "own"),
    "OPTIND": "7",
    "SHLVL": "9",
    "lines.of.text": "one\n'two' \"$three\" * ÿ\\\n\n",
    "empty.text": "",
}


@pytest.fixture(params=["dash", "bash", "busybox"])
def entrypoint(request, tmp_path):
    """Starts it, with a program that reports its arguments and variables in place of java."""
    program = busybox() if request.param == "busybox" else shutil.which(request.param)
    if program is None:
        pytest.skip(f"This machine has no {request.param}")
    (tmp_path / "sh").symlink_to(program)
    command = [tmp_path / "sh", "-c", SCRIPT, "entrypoint", tmp_path, "0", sys.executable, "-c", REPORT]
    with contextlib.ExitStack() as stack:

        def start(env, *arguments):
            shell = stack.enter_context(subprocess.Popen([*command, *arguments], env=env))
            stack.callback(shell.kill)
            return shell

        yield start


@pytest.fixture
def through_entrypoint(entrypoint, tmp_path):
    def run(env, *arguments):
        jvm = Jvm(str(tmp_path))
        entrypoint(env, *arguments)
        return run_to_the_end(jvm)

    return run


def run_to_the_end(jvm):
    output = []
    jvm.start()
    with contextlib.closing(Poller()) as poller:

        def ended():
            jvm.watch(poller, lambda channel, data: output.append(data))
            poller.wait(1)
            return jvm.ended

        wait_for(ended, "the program's end", 20)
    jvm.drain(lambda channel, data: output.append(data))
    jvm.send_signal("KILL")
    assert jvm.exit_code == 0, output
    given, entries = json.loads(b"".join(output))
    return given, dict(entry.split("=", 1) for entry in entries)


def await_reading(shell, fifo):
    def reading():
        with contextlib.suppress(FileNotFoundError):
            stdin = os.readlink(f"/proc/{shell.pid}/fd/0")
            return stdin == str(fifo) and psutil.Process(shell.pid).status() == psutil.STATUS_SLEEPING

    wait_for(reading, f"the shell to read {fifo}")


def test_a_sidecar_that_starts_later_wakes_it(entrypoint, tmp_path):
    await_reading(entrypoint(USUAL, "given"), tmp_path / "wake")
    assert run_to_the_end(Jvm(str(tmp_path))) == (["given"], USUAL)


def test_it_can_be_stopped_before_there_is_a_sidecar(entrypoint, tmp_path):
    await_reading(shell := entrypoint(USUAL), tmp_path / "wake")
    shell.terminate()
    assert shell.wait(20) == 143


@pytest.mark.parametrize("entrypoint", ["dash", "bash"], indirect=True)
def test_in_an_image_with_no_mkfifo_it_polls_for_the_sidecar(entrypoint, tmp_path):
    env = with_programs(tmp_path, mkfifo="exit 127", sleep=f": >{tmp_path}/polled")
    entrypoint(env)
    wait_for((tmp_path / "polled").exists, "a pause")
    assert run_to_the_end(Jvm(str(tmp_path))) == ([], env)


@pytest.mark.parametrize("entrypoint", ["dash", "bash"], indirect=True)
def test_a_user_with_no_name_is_added_to_the_images_own(through_entrypoint, tmp_path):
    through_entrypoint(with_programs(tmp_path, id="exit 1"))
    added = f"jvmpods:x:{os.getuid()}:{os.getgid()}::/home/a b:/bin/sh"
    assert (tmp_path / "passwd").read_text() == f"{Path('/etc/passwd').read_text()}\n{added}\n"


def with_programs(folder, **scripts):
    """Return variables with which these stand in for the machine's. BusyBox would use its own."""
    (programs := folder / "bin").mkdir()
    for name, script in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    return {**USUAL, "PATH": str(programs)}


def test_every_variable_and_argument_arrives_as_it_is_and_none_is_added(through_entrypoint):
    arguments = ["", "a b", "*", "x=y", "line\n"]
    assert through_entrypoint({**USUAL, **AWKWARD}, *arguments) == (arguments, {**USUAL, **AWKWARD})


def test_an_archives_flags_come_first_and_as_they_are(through_entrypoint, tmp_path):
    (tmp_path / "archive.flags").write_bytes(b"-Xa b\\c\xff-X*\xff")
    assert through_entrypoint(USUAL, "Main") == (["a b\\c", "*", "Main"], USUAL)


def test_what_neither_image_nor_pod_sets_has_a_default(through_entrypoint):
    _, env = through_entrypoint({"PATH": "/bin", "HOME": "/"})
    assert env == {"PATH": "/bin", "HOME": "/tmp", "TZ": "UTC", "LANG": "C.UTF-8"}


@pytest.mark.parametrize(
    ("variable", "expected"),
    [
        ({"JAVA_TOOL_OPTIONS": "-Da=b"}, ["-Xmx70m", "", "Main"]),
        ({"JAVA_TOOL_OPTIONS": "-Da=/b -Xmx1g"}, ["", "Main"]),
        ({"JDK_JAVA_OPTIONS": "@/etc/options"}, ["", "Main"]),
        ({"_JAVA_OPTIONS": "-XX:MaxRAMPercentage=50"}, ["", "Main"]),
        ({"JAVA_TOOL_OPTIONS": "-Xms90m"}, ["-XX:MaxRAMPercentage=70", "", "Main"]),
    ],
    ids=str,
)
def test_our_default_heap_yields_to_options_that_only_the_pod_sees(through_entrypoint, variable, expected):
    env = {**USUAL, **variable}
    assert through_entrypoint({**env, "JVMPODS_DEFAULT_HEAP": "-Xmx70m"}, "-Xmx70m", "", "Main") == (
        expected,
        env,
    )


def test_a_socket_that_closed_before_it_was_accepted_is_read_to_its_end(tmp_path):
    jvm, written, read = Jvm(str(tmp_path)), 0, []
    jvm.start()
    with open(tmp_path / "control") as control:
        host, port = control.readline().split("=")[2].split(":")
    with socket.create_connection((host, int(port))) as logs:
        logs.setblocking(False)
        while sent := _send_some(logs):
            written += sent
    while jvm.output_open or not read:
        jvm.drain(lambda channel, data: read.append((channel, len(data))))
    assert {channel for channel, _ in read} == {Channel.LOGS}
    assert (sum(size for _, size in read), jvm.output_complete) == (written, True)


def _send_some(connection):
    try:
        return connection.send(b"x" * 1000)
    except BlockingIOError:
        return 0
