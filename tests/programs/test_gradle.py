"""What a real Gradle's `installDist` makes, started by its own script."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from devenv.airflow.cache import cached
from devenv.site import start_record
from devenv.tools import installed, java_home
from tests.programs.outcome import directly, in_a_pod
from tests.programs.recipes import start_recipe

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

PROJECT = Path(__file__).with_name("gradle")
TITLE = "Gradle's start script"
OPTIONS = '"-Xmx512m"'
ARGS = '["--region", "{{ params.region }}"]'
AWKWARD = ["", "two words", "*", "$HOME `id` 'a' \"b\"", "grün 日本", "@file"]


def install_dist():
    gradle = (installed("gradle") / "gradle").resolve()

    def make(output):
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(PROJECT, Path(folder, "project"))
            env = {**os.environ, "JAVA_HOME": str(java_home()), "GRADLE_USER_HOME": f"{folder}/home"}
            subprocess.run([gradle, "--offline", "--no-daemon", "installDist"], cwd=copy, env=env, check=True)
            shutil.move(copy / "build/install/bill", output)

    sources = [path.read_bytes() for path in sorted(PROJECT.rglob("*")) if path.is_file()]
    return cached("dist", [bytes(gradle), *sources], make)


@pytest.fixture
def bundle(tmp_path):
    shutil.copytree(install_dist(), tmp_path / "dags/dist")
    (tmp_path / "dags/conf").mkdir()
    (tmp_path / "dags/conf/rates.csv").write_text("north,19\n")
    return tmp_path / "dags"


def by_hand(bundle, args, options):
    """In a copy, since the program writes to its working folder."""
    copy = shutil.copytree(bundle, bundle.with_name("by-hand"))
    return directly(["dist/bin/bill", *args], copy, {"JAVA_OPTS": options})


def test_the_recipe_cold_and_then_warm_with_other_options(module_site, bundle):
    task = start_recipe(module_site, bundle, TITLE, run_id="cold", warm_pods=1)
    assert in_a_pod(task) == by_hand(bundle, ["--region", "north"], "-Xmx512m"), task.describe()
    assert (task.state, start_record(task)["start"]) == ("success", "cold")

    module_site.wait_until_warm(1)
    changes = {OPTIONS: '"-Dgreeting=again"'}
    task = start_recipe(module_site, bundle, TITLE, changes, run_id="warm", warm_pods=1).wait()
    assert "greeting again" in task.events("task.stdout"), task.describe()
    assert (task.state, start_record(task)["start"]) == ("success", "warm")


def test_quotes_in_java_opts_awkward_arguments_and_an_exit_code(site, bundle):
    options = "-Dgreeting='two  words, $HOME *' -Dcurrency=CHF -Dexit=3"
    expected = by_hand(bundle, AWKWARD, options)
    assert (expected.code, "greeting two  words, $HOME *" in expected.stdout) == (3, True)
    task = start_recipe(site, bundle, TITLE, {OPTIONS: repr(options), ARGS: repr(AWKWARD)}, run_id="awkward")
    assert in_a_pod(task) == expected, task.describe()


def test_a_wrong_flag_in_java_opts(site, bundle):
    task = start_recipe(site, bundle, TITLE, {OPTIONS: '"-Xmx5x"'}, run_id="wrong")
    assert in_a_pod(task) == by_hand(bundle, [], "-Xmx5x"), task.describe()


def heap_and_memory(site, bundle, options):
    """The memory is what the JVM sees, which on the process node is the machine's."""
    changes = {OPTIONS: repr(f"-Dheap=true {options}")}
    task = start_recipe(site, bundle, TITLE, changes, run_id=f"heap{options}")
    code, stdout, _ = in_a_pod(task)
    assert code == 0, task.describe()
    return map(int, stdout[-1].split())


@pytest.mark.parametrize(("options", "share"), [("", 0.7), ("-XX:MaxRAMPercentage=40", 0.4)])
def test_the_heap_is_the_default_share_unless_java_opts_has_one(site, bundle, options, share):
    heap, memory = heap_and_memory(site, bundle, options)
    assert heap / memory == pytest.approx(share, rel=0.1)


@pytest.mark.parametrize(("options", "mib"), [("-Xmx200m", 200), ("-Xms850m -Xmx850m", 850)])
def test_a_size_in_java_opts_beats_the_default_share(site, bundle, options, mib):
    heap, _ = heap_and_memory(site, bundle, options)
    assert heap / 2**20 == pytest.approx(mib, rel=0.1)
