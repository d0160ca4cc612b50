"""Which files a pod gets beside a job's JARs, and where. No cluster."""

import io
import shutil
import tarfile
from pathlib import Path

import pytest

from devenv.java import write_jar
from jvmpods_api.models import MAX_JARS, Purpose
from jvmpods_api.pod.classpath import place_jars
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.config.kwargs import Kwargs, PodKwargs, validate
from jvmpods_coordinator.config.layering import MatchContext, resolve_config
from jvmpods_coordinator.jars.entries import classpath_command, jar_command
from jvmpods_coordinator.launch.request import build_request

QUARKUS = "Main-Class: io.quarkus.bootstrap.runner.QuarkusEntryPoint\nClass-Path: lib/boot/a.jar\n"


class Pod:
    """Paths are shown without /jvmpods/."""

    def __init__(self, dags, jar=None, classpath=None, **kwargs):
        top = validate(PodKwargs, {"image": "java", **kwargs}, "The arguments")
        config = resolve_config(Kwargs(), MatchContext(), top, bundle_root=dags, dag_folder=dags)
        command = jar_command(jar, dags) if jar else classpath_command(classpath, dags, "Main")
        self.warnings = []
        request = build_request(Purpose.TASK, "job", config, command, self.warnings.append)
        self.recipe = recipe = request.recipe
        entries = [placed.entry.removeprefix("/jvmpods/") for placed in place_jars(recipe)]
        self.classpath = entries[:1] if jar else entries
        paths = [f"/jvmpods/jars/{each.path}" for each in recipe.sent_jars]
        for tree in recipe.trees:
            with tarfile.open(fileobj=io.BytesIO(b"".join(request.to_send[tree.sha256].blocks()))) as archive:
                paths += [f"{tree.path}/{member.name}" for member in archive if not member.isdir()]
        self.files = sorted(path.removeprefix("/jvmpods/") for path in paths)


@pytest.fixture
def dags(tmp_path):
    (tmp_path / "dags").mkdir()
    return tmp_path / "dags"


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_jar(folder / name, {name: ""}) if name.endswith(".jar") else (folder / name).write_text(name)


def thin(path, class_path):
    write_jar(path, {}, f"Main-Class: Main\nClass-Path: {class_path}\n")


def test_a_folder_of_jars_stands_for_them_alone(dags):
    make(dags, "lib/b.jar", "lib/a/a.jar", "lib/.gitkeep", "lib/dag.py", "lib/__pycache__/dag.pyc")
    thin(dags / "lib/c.jar", "../lib/b.jar absent.jar")
    pod = Pod(dags, classpath=["lib"])
    assert (pod.classpath, pod.recipe.trees) == (["jars/a/a.jar", "jars/b.jar", "jars/c.jar"], [])


def test_a_folders_other_files_come_before_its_jars(dags):
    make(dags, "app.jar", "conf/driver.jar", "conf/app.conf", "conf/acme/A.class", "elsewhere/linked.txt")
    (dags / "conf/more").symlink_to(dags / "elsewhere")
    (dags / "conf/loop").symlink_to(".")
    (dags / "conf/broken").symlink_to("absent")
    pod = Pod(dags, classpath=["conf", "app.jar"])
    assert pod.classpath == ["jars/conf", "jars/conf/driver.jar", "jars/app.jar"]
    names = ["acme/A.class", "app.conf", "driver.jar", "more/linked.txt"]
    assert pod.files == ["jars/app.jar", *(f"jars/conf/{name}" for name in names)]
    assert Pod(dags, classpath=["conf/*"]).files == ["jars/driver.jar"]


def test_an_empty_folder_is_an_error(dags):
    (dags / "lib/empty").mkdir(parents=True)
    with pytest.raises(LaunchError, match="has no JAR"):
        Pod(dags, classpath=["lib"])


@pytest.mark.parametrize("how", [{"jar": "app/thin.jar"}, {"classpath": ["app/thin.jar"]}], ids=str)
def test_what_a_manifest_names_is_beside_it_and_not_on_the_classpath(dags, how):
    make(dags, "app/lib/b.jar", "app/conf/a.txt", "app/unnamed.txt")
    thin(dags / "app/thin.jar", "../app/lib/a.jar conf/ thin.jar")
    thin(dags / "app/lib/a.jar", "b.jar ../thin.jar")
    pod = Pod(dags, **how)
    assert pod.files == [f"jars/app/{name}" for name in ("conf/a.txt", "lib/a.jar", "lib/b.jar", "thin.jar")]
    assert (pod.classpath, pod.warnings) == (["jars/app/thin.jar"], [])


def test_a_dot_brings_the_jars_folder_but_not_what_changes_with_other_dags(dags, tmp_path):
    make(dags, "log4j2.xml", "other.jar", "dag.py", "__pycache__/dag.pyc", ".git/HEAD", "lib/a.jar")
    thin(dags / "thin.jar", ". lib/a.jar")
    pod = Pod(dags, jar="thin.jar")
    assert pod.files == ["jars/lib/a.jar", "jars/log4j2.xml", "jars/thin.jar"]
    later = Path(shutil.copytree(dags, tmp_path / "versions/2"))
    make(later, "new_dag.py")
    assert Pod(later, jar="thin.jar").recipe.key == pod.recipe.key
    (later / "log4j2.xml").write_text("changed")
    assert Pod(later, jar="thin.jar").recipe.key != pod.recipe.key


def test_a_manifest_takes_neither_an_absolute_path_nor_airflows_own_folder(dags, tmp_path, monkeypatch):
    make(tmp_path, "airflow.cfg", "home/airflow.cfg", "opt/driver.jar")
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "home"))
    thin(dags / "thin.jar", f"../ ../home/ {tmp_path}/opt/driver.jar")
    pod = Pod(dags, jar="thin.jar")
    assert (pod.files, len(pod.warnings)) == (["jars/thin.jar"], 3)
    assert "driver.jar" not in str(Pod(dags, jar="thin.jar", files=[str(tmp_path / "opt")]).warnings)


@pytest.mark.slow
def test_a_manifest_may_name_more_files_than_a_classpath_has_room_for(dags):
    make(dags, *(f"lib/{number}.{kind}" for number in range(MAX_JARS + 1) for kind in ("jar", "class")))
    thin(dags / "thin.jar", "lib/")
    assert len(set(Pod(dags, jar="thin.jar").files)) == 2 * MAX_JARS + 3


def test_quarkus_gets_what_only_its_index_names(dags):
    names = ["app/app.jar", "lib/boot/a.jar", "lib/main/b.jar", "quarkus/quarkus-application.dat"]
    make(dags / "quarkus-app", *names)
    write_jar(dags / "quarkus-app/run.jar", {}, QUARKUS)
    assert Pod(dags, jar="quarkus-app/run.jar").files == [f"jars/{name}" for name in (*names, "run.jar")]


def test_what_lies_inside_files_is_used_from_there(dags):
    make(dags, "dist/conf/a.txt", "shared/b.jar", "other.jar")
    thin(dags / "dist/lib/app.jar", "../conf/ ../../shared/b.jar")
    pod = Pod(dags, classpath=["dist/conf", "dist/lib/*", "other.jar"], files=["dist"])
    assert pod.classpath == ["work/dist/conf", "work/dist/lib/app.jar", "jars/other.jar"]
    assert pod.files == [
        "jars/other.jar",
        "work/dist/conf/a.txt",
        "work/dist/lib/app.jar",
        "work/shared/b.jar",
    ]


def test_a_jar_that_a_map_parts_from_its_neighbours_is_sent_with_them(dags):
    make(dags, "shared/b.jar")
    thin(dags / "dist/app.jar", "../shared/b.jar")
    assert Pod(dags, jar="dist/app.jar", files={"dist": "/opt/dist"}).classpath == ["jars/dist/app.jar"]
    both = {"dist": "/opt/dist", "shared": "/opt/shared"}
    assert Pod(dags, jar="dist/app.jar", files=both).classpath == ["/opt/dist/app.jar"]


def test_a_jar_on_a_volume_has_its_neighbours_there(dags):
    make(dags, "app/lib/a.jar", "app/conf/a.txt", "off.jar")
    thin(dags / "app/thin.jar", ". lib/a.jar conf/ ../off.jar")
    pod = Pod(
        dags, jar="app/thin.jar", jar_volumes=[{"claim_name": "jars", "worker_path": str(dags / "app")}]
    )
    assert ([jar.path for jar in pod.recipe.jars], pod.files) == (["thin.jar", "lib/a.jar"], [])
    assert ["off.jar" in warning for warning in pod.warnings] == [True]
