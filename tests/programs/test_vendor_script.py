"""A job in the shape of one that Talend Studio exports. It is not Talend's, which no registry has."""

from pathlib import Path

import pytest

from devenv.java import compile_classes, write_jar
from tests.programs.outcome import directly, in_a_pod
from tests.programs.recipes import start_recipe

pytestmark = pytest.mark.slow

TITLE = "A vendor's start script"
SCRIPT = """#!/bin/sh
# Stands in for a vendor's script: it changes folder, sets its own heap, and runs java as a child.
cd "$(dirname "$0")"
java -Xms256M -Xmx1024M -cp .:load.jar Load --context=Default "$@"
exit $?
"""


@pytest.fixture
def bundle(tmp_path):
    """The script is not executable, as after a ZIP archive."""
    classes = compile_classes(Path(__file__).with_name("Load.java").read_text())
    write_jar(tmp_path / "talend/load/load.jar", classes)
    for name, text in {
        "load/load_run.sh": SCRIPT,
        "load/contexts/Default.properties": "region=west\n",
        "items/north.csv": "Tromsø,19\n",
    }.items():
        (tmp_path / "talend" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "talend" / name).write_text(text, encoding="utf-8")
    return tmp_path


@pytest.mark.parametrize(("region", "code"), [("north", 0), ("absent", 1)])
def test_the_recipe(site, bundle, region, code):
    expected = directly(["sh", "talend/load/load_run.sh", "--context_param", f"region={region}"], bundle)
    assert (expected.code, expected.stdout[1:3]) == (code, ["in load", "heap 1 GiB"])
    task = start_recipe(site, bundle, TITLE, {'"north"': repr(region)}, run_id=region, jvm_args=[])
    assert in_a_pod(task) == expected, task.describe()


def test_clearing_the_task_runs_the_hooks_of_the_scripts_child(site, bundle):
    waits = {"args=[": 'args=["--context_param", "wait=true", '}
    task = start_recipe(site, bundle, TITLE, waits, run_id="cleared")
    task.wait_for_log("waiting", 120)
    task.clear()
    assert task.wait().events("task.stdout")[-1] == "rolled back", task.describe()
    site.wait_until_gone(task)
