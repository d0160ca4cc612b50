"""The flags for class-data archives, in real JVMs."""

import os
import shutil
import subprocess

import pytest

from devenv import views
from devenv.java import compile_classes, write_jar
from devenv.tools import java_home
from jvmpods_api.models import Jar, JarVolume
from jvmpods_api.pod.classpath import place_jars
from jvmpods_link.sidecar.jars import links_to_sent
from jvmpods_link.sidecar.java_runtime import JavaRuntime
from scripts.build_preload import FOLDER

MAIN = """package app;
class Main {
  static { System.out.println("initialised"); }
  public static void main(String[] args) { System.out.println("main"); }
}"""
MOUNT = "9 8 0:1 / / ro - overlay overlay rw,lowerdir={},upperdir={}\n"


def runtime(
    *flags,
    version=21,
    release="",
    folder="/run",
    classpath="/a.jar",
    options="",
    jars="",
    mount="",
    base="7 8",
    links=(),
):
    command = ["java", "-classpath", classpath, *flags, "app.Main"]
    parts = [f'JAVA_VERSION="{version}.0.1"\n{release}{mount}', base, jars, "1", options, "", *command]
    return JavaRuntime("\0".join(parts).encode(), str(folder), links)


@pytest.mark.parametrize(
    ("version", "flags"),
    [
        (17, []),
        (21, ["-XX:+UseSerialGC", "-Xmx40g"]),
        (25, ["-XX:+UseCompactObjectHeaders", "--add-opens=java.base/java.lang=ALL-UNNAMED"]),
    ],
    ids=str,
)
def test_making_runs_no_user_code_and_an_archive_that_does_not_fit_prints_nothing(tmp_path, version, flags):
    def java(*arguments):
        done = subprocess.run([java_home(version) / "bin/java", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done
        return done.stdout + done.stderr

    def loaded_from():
        logged = [*described.flags_to_use(archive), f"-Xlog:class+load:{tmp_path}/loaded:none:filecount=0"]
        assert java(*logged, *usual) == "initialised\nmain\n"
        return "archive" if "app.Main source: shared" in (tmp_path / "loaded").read_text() else "jar"

    shutil.copy(FOLDER / "boot.jar", tmp_path)
    jar = write_jar(tmp_path / "app.jar", compile_classes(MAIN))
    usual, archive, listed = ["-cp", jar, *flags, "app.Main"], tmp_path / "a.jsa", tmp_path / "a.lst"
    described = runtime(
        *flags, "-javaagent:/absent.jar", version=version, folder=tmp_path, classpath=str(jar)
    )
    assert loaded_from() == "jar"
    assert java(*described.flags_to_record(listed), *usual) == "initialised\nmain\n"
    assert "initialised" not in java(*described.arguments_to_make(listed, archive))
    assert loaded_from() == "archive"

    def passes_the_check(content):
        archive.unlink()
        archive.write_bytes(content)
        command = [java_home(version) / "bin/java", *described.arguments_to_check(archive)]
        return subprocess.run(command, capture_output=True, cwd=tmp_path).returncode == 0

    whole = archive.read_bytes()
    assert not passes_the_check(bytes(len(whole)))
    assert loaded_from() == "jar"
    assert not passes_the_check(whole[: len(whole) // 2])
    assert not passes_the_check(whole[:8192] + b"damage" + whole[8198:])
    assert passes_the_check(whole)
    os.utime(jar, (1, 1))
    assert loaded_from() == "jar"


@pytest.mark.parametrize(
    "unsuitable",
    [
        runtime(version=11),
        runtime(base=""),
        runtime("-XX:SharedArchiveFile=/own.jsa"),
        runtime("-XX:AOTCache=/own.aot"),
        runtime("@/flags"),
        runtime("-cp", "/other.jar"),
        runtime("-Djava.system.class.loader=Own"),
        runtime(options="-Xshare:off"),
        runtime(classpath="/app:/a.jar", jars="4096 1 2 directory:/app\n"),
    ],
)
def test_some_jvms_and_flags_rule_an_archive_out(unsuitable):
    assert not unsuitable.can_share


def test_the_usual_flags_and_an_agent_do_not():
    assert runtime("-Xmx1g", "-XX:+PerfDisableSharedMem", "-javaagent:/a.jar", "-Dmail=a@b").can_share


def test_the_inputs_are_the_users_flags_and_the_times_of_jars_that_are_not_sent():
    inputs = runtime(jars="1 2 3 regular file:/a.jar\n").inputs
    warm = runtime("-javaagent:/run/preload.jar=1", jars="1 2 3 regular file:/a.jar\n1 2 3 x:/jvmpods/jars/b")
    assert warm.inputs == inputs
    assert runtime(jars="1 2 4 regular file:/a.jar\n").inputs != inputs
    assert runtime(jars="1 2 3 regular file:/a.jar\n", options="-Da=b").inputs != inputs


@pytest.mark.parametrize(("place", "counts"), [({"sha256": "0" * 64}, False), ({"volume": 0}, True)])
def test_a_jar_behind_a_link_counts_only_if_it_is_not_sent(place, counts):
    jar = Jar(path="10:00/a.jar", fingerprint="1-a", size=1, **place)
    volume = JarVolume(source={"emptyDir": {}}, worker_path="/dags")
    (placed,) = place_jars(views.RECIPE.model_copy(update={"jars": [jar], "jar_volumes": [volume]}))
    links = links_to_sent([placed.for_sidecar])
    # A sent JAR has not arrived yet, or has the times of its own pod.
    seen = ("", f"1 2 3 regular file:{placed.entry}\n", f"1 2 4 regular file:{placed.entry}\n")
    assert len({runtime(jars=jars, links=links).inputs for jars in seen}) == (3 if counts else 1)


def test_the_image_stamp_follows_the_layers_and_not_the_container():
    stamps = [runtime(mount=MOUNT.format(*each)).image_stamp for each in (("2:1", 3), ("2:1", 4), ("5:1", 6))]
    assert stamps[0] == stamps[1] != stamps[2]
