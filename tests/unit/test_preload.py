"""The agent of warm and cold pods, in a real JVM."""

import contextlib
import shutil
import subprocess

import pytest

from devenv.java import compile_classes, write_jar
from devenv.tools import java_home
from jvmpods_link.sidecar.jvm import Jvm
from scripts import build_preload
from tests.unit.test_java_runtime import runtime
from tests.unit.test_poller import connect_as_the_sdk

SOURCES = {
    "app/Main.java": 'package app; class Main { public static void main(String[] a) { PRINT("main"); } }',
    "app/Job.java": 'package app; class Job { static { PRINT("user code"); } }',
    "org/msgpack/Codec.java": 'package org.msgpack; class Codec { static { PRINT("library"); } }',
    "org/msgpack/Broken.java": 'package org.msgpack; class Broken { static int x = Integer.parseInt("x"); }',
}
WITH_A_LOCALE = """package app;
class Main {
  public static void main(String[] args) throws Exception {
    Thread agent = Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().equals("jvmpods-preload")).findAny().get();
    while (agent.isAlive() && !java.util.Arrays.toString(agent.getStackTrace()).contains("Stream.read")) {}
    java.util.Locale.setDefault(java.util.Locale.GERMANY);
    System.out.println("booted");
    agent.join();
  }
}"""
MAPPER = """package com.fasterxml.jackson.databind;
public class ObjectMapper { public ObjectMapper() { System.out.println(java.util.Locale.getDefault()); } }"""


def test_the_committed_jars_are_what_make_preload_builds():
    assert {
        path.name: path.read_bytes() for path in build_preload.FOLDER.glob("*.jar")
    } == build_preload.build()


def test_it_initialises_the_sdks_libraries_but_only_loads_the_users_classes(tmp_path):
    def run(program, *arguments):
        command = [java_home() / "bin" / program, *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    for name, source in SOURCES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source.replace("PRINT", "System.out.println"))
    run("javac", *SOURCES)
    run("jar", "cf", "app.jar", "app", "org")
    agent = f"-javaagent:{build_preload.FOLDER / 'preload.jar'}=60000,app.Main"
    assert run("java", "-cp", "app.jar", "-Xlog:class+load:loaded", agent, "app.Main").split() == [
        "library",
        "main",
    ]
    assert " app.Job " in (tmp_path / "loaded").read_text()


@pytest.mark.parametrize(
    ("version", "jackson", "printed"), [(17, True, "de_DE\n"), (21, False, ""), (25, True, "de_DE\n")]
)
def test_a_cold_jvm_makes_a_mapper_only_once_it_has_connected(tmp_path, version, jackson, printed):
    if jackson:
        (source := tmp_path / "ObjectMapper.java").write_text(MAPPER)
        subprocess.run([java_home() / "bin/javac", "--release=11", "-d", tmp_path, source], check=True)
    shutil.copy(build_preload.FOLDER / "preload.jar", tmp_path)
    jar = write_jar(tmp_path / "app.jar", compile_classes(WITH_A_LOCALE))
    jvm, home = Jvm(str(tmp_path), preload=True), java_home(version)
    flags = runtime(folder=tmp_path, release=(home / "release").read_text()).flags_to_preload(
        jvm.preload_fifo
    )
    command = [home / "bin/java", *flags, "-cp", f"{jar}:{tmp_path}", "app.Main"]
    jvm.start()
    with contextlib.ExitStack() as stack:
        java = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        stack.enter_context(java)
        stack.callback(java.kill)
        assert java.stdout.readline() == "booted\n"
        connect_as_the_sdk(jvm, tmp_path, stack)
        assert java.communicate(timeout=60)[0] == printed
    assert java.returncode == 0


def test_a_java_without_the_module_for_agents_gets_none():
    assert runtime(release='MODULES="java.base java.instrument"\n').flags_to_preload("/fifo")
    assert not runtime(release='MODULES="java.base java.logging"\n').flags_to_preload("/fifo")
    assert not runtime().flags_to_preload("/fifo")
