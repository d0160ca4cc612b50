"""A modular application from the bundle: on a module path, and linked into a runtime of its own."""

import subprocess
from pathlib import Path

import pytest

from devenv.tools import java_home
from tests.programs.outcome import Outcome, directly, in_a_pod, spelled

pytestmark = pytest.mark.slow

EXPECTED = Outcome(0, ["module ledger north", "module rates 19"], [])


def jdk(tool, *arguments, cwd):
    subprocess.run([java_home() / "bin" / tool, *arguments], cwd=cwd, check=True)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """`mods` has one module as a folder of classes, and the other as a JAR."""
    folder, sources = tmp_path_factory.mktemp("modules"), Path(__file__).with_name("modules")
    jdk("javac", "--module-source-path", sources, "--module=ledger,rates", "-d", "mods", cwd=folder)
    (folder / "mods/rates").rename(folder / "rates")
    jdk("jar", "--create", "--file=mods/rates.jar", "-C", "rates", ".", cwd=folder)
    return folder


def test_a_module_path(site, bundle):
    command = ["java", "--module-path", "mods", "--module", "ledger/ledger.Main"]
    task = site.start_job(bundle, spelled(command=command, args=["north"], files=["mods"]))
    assert in_a_pod(task) == directly([*command, "north"], bundle) == EXPECTED, task.describe()


def test_a_runtime_that_jlink_made(site, bundle):
    """It has programs, native libraries and links."""
    options = ["--module-path=mods", "--add-modules=ledger,rates,java.logging", "--output=runtime"]
    jdk("jlink", *options, "--launcher=ledger=ledger/ledger.Main", cwd=bundle)
    command = ["runtime/bin/ledger", "north"]
    task = site.start_job(bundle, spelled(command=command, files=["runtime"]))
    assert in_a_pod(task) == directly(command, bundle) == EXPECTED, task.describe()
