"""What a new worker process loads before its first task."""

import subprocess
import sys

import pytest


def after_import(before, expression):
    code = f"import gc, sys; {before}; from jvmpods_coordinator import KubernetesJavaCoordinator"
    output = subprocess.check_output([sys.executable, "-c", f"{code}; print({expression})"], text=True)
    return output.splitlines()[-1]


@pytest.mark.parametrize(("before", "collecting"), [("gc.enable()", "True"), ("gc.disable()", "False")])
def test_the_import_leaves_the_garbage_collector_as_it_was(before, collecting):
    assert after_import(before, "gc.isenabled()") == collecting


def test_what_few_launches_need_is_not_loaded():
    loaded = after_import("pass", "*sys.modules").split()
    assert "jvmpods_coordinator.launch.launcher" in loaded
    late = {"jvmpods_coordinator.jars.upload", "jvmpods_link.protocol.session", "kubernetes"}
    assert late.isdisjoint(loaded)
