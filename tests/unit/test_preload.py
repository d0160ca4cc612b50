"""The agent of warm pods, in a real JVM."""

import subprocess

from devenv.tools import java_home
from scripts.build_agent import FOLDER

SOURCES = {
    "app/Main.java": 'package app; class Main { public static void main(String[] a) { PRINT("main"); } }',
    "app/Job.java": 'package app; class Job { static { PRINT("user code"); } }',
    "org/msgpack/Codec.java": 'package org.msgpack; class Codec { static { PRINT("library"); } }',
    "org/msgpack/Broken.java": 'package org.msgpack; class Broken { static int x = Integer.parseInt("x"); }',
}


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
