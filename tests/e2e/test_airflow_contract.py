"""What the package private_api relies on. A failure here names what a new Airflow has changed."""

import json
import subprocess
import sys

import pytest

from devenv.airflow.settings import environment
from jvmpods_coordinator.config.kwargs import Kwargs

INSPECT = """
import inspect, json, os, sys
from airflow.dag_processing import lang_sdk_processor
from airflow.sdk.coordinators import _subprocess
from airflow.sdk.coordinators.java import JavaCoordinator
from airflow.sdk.execution_time import coordinator, supervisor
from jvmpods_coordinator import KubernetesJavaCoordinator
from jvmpods_coordinator.airflow import private_api

Process = _subprocess._PopenActivitySubprocess
owners = [_subprocess, JavaCoordinator, Process, coordinator, supervisor]
facts = {
    "parameters": {
        name: list(inspect.signature(next(getattr(o, name) for o in owners if hasattr(o, name))).parameters)
        for name in json.loads(sys.argv[1])
    },
    "fields": [field.name for field in Process.__attrs_attrs__],
    "kwargs": [field.name for field in JavaCoordinator.__attrs_attrs__ if field.init],
    "members": [name for name in dir(JavaCoordinator) if not name.startswith("__")],
    "overridden": list(vars(KubernetesJavaCoordinator)),
    "wait": Process.__mro__[1].wait.__code__.co_names,
    "execute_task": JavaCoordinator.execute_task.__code__.co_names,
    "start": Process.start.__code__.co_names,
    "parse_locals": lang_sdk_processor._start_runtime_entrypoint.__code__.co_varnames,
}
os.environ = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW__")}
facts["variables"] = sorted(name for name in _subprocess._build_runtime_env() if name.startswith("AIRFLOW__"))
facts["our_variables"] = sorted(private_api.installed.RUNTIME_VARIABLES)
print(json.dumps(facts))
"""

PARAMETERS = {
    "_build_execute_task_command": ["self", "what"],
    "_build_native_task_command": ["self", "what", "bundle", "rel_path"],
    "_build_parse_dag_command": ["self", "path"],
    "_check_subprocess_exit": ["self", "raise_on_timeout", "expect_signal"],
    "_create_log_forwarder": ["self", "loggers", "name", "data", "log_level"],
    "_fail_task_before_runtime": ["ti", "client", "logger", "error"],
    "_is_native_dag_file": ["self", "rel_path", "bundle_name"],
    "_on_child_started": ["self", "ti", "dag_rel_path", "bundle_info", "sentry_integration"],
    "_raise_as_launch_error": ["prefix"],
    "_register_pipe_readers": ["self", "stdout", "stderr", "requests", "logs", "data"],
    "_require_supported_schema_version": ["version"],
    "_resolve_artifact_bundle": ["self", "bundle_info", "logger"],
    "_resolve_bundle": ["bundle_info", "logger"],
    "_service_subprocess": ["self", "max_wait_time", "raise_on_timeout", "expect_signal"],
    "_set_scan_roots": ["self", "roots"],
    "_warm_shutdown_signals": [],
}
FIELDS = {
    "_exit_code",
    "_open_sockets",
    "_pending_terminal_state_msg",
    "_process",
    "_should_retry",
    "_terminal_state",
}
# Our execute_task takes these steps itself, so a new one in Airflow's would be missed.
STEPS = {
    "_PopenActivitySubprocess",
    "_build_execute_task_command",
    "_build_native_task_command",
    "_is_native_dag_file",
    "_raise_as_launch_error",
    "_require_supported_schema_version",
    "_resolve_artifact_bundle",
    "_resolve_bundle",
    "_set_scan_roots",
}
# The same for the start of its child process, of which ours needs only the last two.
START_STEPS = {
    "_ResourceTracker",
    "_accept_connections",
    "_build_runtime_env",
    "_default_target_loggers",
    "_raise_as_launch_error",
    "_start_server",
    "_register_pipe_readers",
    "_on_child_started",
}
OVERRIDDEN = {"execute_task", "parse_dag"}
STARTS_NO_JVM = {
    "ExecutionResult",
    "_active_scan_roots",
    "_build_command",
    "_build_dag_file_command",
    "_build_execute_task_command",
    "_build_jar_command",
    "_build_native_task_command",
    "_build_parse_dag_command",
    "_get_scan_roots",
    "_is_native_dag_file",
    "_resolve_artifact_bundle",
    "_set_scan_roots",
}


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    command = [sys.executable, "-c", INSPECT, json.dumps(list(PARAMETERS))]
    env = environment(tmp_path_factory.mktemp("contract"))
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_java_coordinator_has_no_hook_that_we_do_not_know(facts):
    """We would inherit it, and it would run `java` where Airflow calls it: in no pod."""
    known = OVERRIDDEN | STARTS_NO_JVM | set(facts["kwargs"])
    assert set(facts["members"]) <= known, "Override each new hook, or list it as one that starts no JVM."
    assert set(facts["overridden"]) >= OVERRIDDEN


def test_airflows_private_api_is_as_we_use_it(facts):
    assert facts["parameters"] == PARAMETERS
    assert set(facts["fields"]) >= FIELDS
    assert set(facts["kwargs"]) <= Kwargs.model_fields.keys()
    assert facts["wait"].index("update_task_state_if_needed") < facts["wait"].index("_upload_logs")
    assert {name for name in facts["execute_task"] if name.startswith("_")} == STEPS
    assert {name for name in facts["start"] if name.startswith("_")} == START_STEPS
    assert "msg" in facts["parse_locals"]
    assert facts["variables"] == facts["our_variables"]
