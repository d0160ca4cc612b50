"""A job's JVM that has booted ahead runs what a new one would. Real JVMs, with no cluster."""

import os

from devenv.java import compile_classes, write_jar
from devenv.tools import java_home
from tests.unit.task_container import TaskContainer, job_input


def run_warm(folder, meanwhile=lambda: None):
    with TaskContainer(folder) as container:
        command = [java_home() / "bin/java", "-jar", folder / "job.jar"]
        container.start(command, job=True, runsJar=True, preload=True, pooled=True)
        container.until(lambda: container.jvm.ready)
        meanwhile()
        container.jvm.channels.write(job_input())
        return container.finish(), container.output.decode(), container.jvm.entrypoint.launcher_said


def test_it_can_define_a_class_of_its_own_jar(tmp_path):
    source = """class Helper {}
    class Main { public static void main(String[] args) throws Exception {
      byte[] code = Main.class.getResourceAsStream("/Helper.class").readAllBytes();
      System.out.print(java.lang.invoke.MethodHandles.lookup().defineClass(code));
    } }"""
    write_jar(tmp_path / "job.jar", compile_classes(source), "Main-Class: Main\n")
    assert run_warm(tmp_path) == (0, "class Helper", "ready")


def test_it_sees_a_manifests_jar_that_was_replaced_while_it_waited(tmp_path):
    def deploy(version):
        source = f'class Main {{ public static void main(String[] a) {{ System.out.print("{version}"); }} }}'
        os.utime(write_jar(tmp_path / "main.jar", compile_classes(source)), (1e9, 1e9))

    write_jar(tmp_path / "job.jar", {}, "Main-Class: Main\nClass-Path: main.jar\n")
    deploy("v1")
    assert run_warm(tmp_path, lambda: deploy("v2"))[:2] == (0, "v2")
