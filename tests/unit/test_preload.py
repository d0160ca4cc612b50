"""The agent of warm and cold pods, in a real JVM."""

import socket
import subprocess

from devenv.java import compile_classes, write_jar
from devenv.tools import java_home
from jvmpods_link.sidecar.channels import Channels
from scripts.build_agent import FOLDER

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


def test_a_cold_jvm_sets_up_jackson_only_once_the_sdk_has_connected(tmp_path):
    (source := tmp_path / "ObjectMapper.java").write_text(MAPPER)
    subprocess.run([java_home() / "bin/javac", "-d", tmp_path, source], check=True)
    jar = write_jar(tmp_path / "app.jar", compile_classes(WITH_A_LOCALE))
    channels = Channels(str(tmp_path), job=False)
    channels.announce_connection()
    agent = f"-agentlib:instrument={FOLDER / 'preload.jar'}=0,{tmp_path}"
    command = [java_home() / "bin/java", agent, "-cp", f"{jar}:{tmp_path}", "app.Main"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as java:
        try:
            assert java.stdout.readline() == "booted\n"
            for argument in channels.sdk_arguments:
                socket.create_connection(("127.0.0.1", int(argument.rpartition(":")[2]))).close()
            channels.drain(lambda channel, data: None)
            assert java.communicate(timeout=60)[0] == "de_DE\n"
        finally:
            java.kill()


def test_it_initialises_the_sdks_libraries_and_leaves_the_users_classes_alone(tmp_path):
    def run(program, *arguments):
        command = [java_home() / "bin" / program, *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    for name, source in SOURCES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source.replace("PRINT", "System.out.println"))
    run("javac", *SOURCES)
    run("jar", "cf", "app.jar", "app", "org")
    agent = f"-javaagent:{FOLDER / 'preload.jar'}=60000,{tmp_path}"
    assert run("java", "-cp", "app.jar", "-Xlog:class+load:loaded", agent, "app.Main").split() == [
        "library",
        "main",
    ]
    assert " app.Job " not in (tmp_path / "loaded").read_text()
