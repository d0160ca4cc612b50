"""What a JvmOperator does while its Dag is parsed."""

import json
import subprocess
import sys

import pytest

from devenv.airflow.settings import environment
from jvmpods_coordinator.config.kwargs import PodKwargs

WRONG = {
    "": "give jar, or classpath with main_class",
    "classpath='a.jar'": "give jar, or classpath with main_class",
    "jar='a.jar', main_class='A'": "either jar, or classpath",
    "image='a', classpath='a.jar'": "give jar, or classpath with main_class",
    "command=['run'], jar='a.jar'": "command excludes jar",
    "command='bin/run --password secret'": "command must be a list",
    "command=[]": "command must begin with a program",
    "command=['run', 'secret\\0']": "command[1] has a NUL",
    "command=['run'], working_dir=''": "working_dir must be text",
    "command=['run'], file_contents=['secret']": "file_contents must be a map",
    "command=['run'], file_contents={'a': b'secret'}": "use `files`",
    "command=['run'], file_contents={'conf/': 'secret'}": "the path of a file",
    "command=['run'], file_contents={'{{ ds }}': 'secret'}": "Only its text is a template",
    "jar=' '": "jar must be text",
    "classpath=[], main_class='A'": "classpath must be a path",
    "jar='a.jar', args='--day 1'": "args must be a list",
    "jar='a.jar', args=['a', object()]": "args[1] cannot be passed to Java",
    "jar='a.jar', args=[float('nan')]": "args[0] cannot be passed to Java",
    "jar='a.jar', args=['secret\\0']": "args[0] has a NUL",
    "jar='a.jar', properties=['a=b']": "properties must be a map",
    "jar='a.jar', env={'A=B': 'secret'}": "each name in env",
    "jar='a.jar', skip_on_exit_code='3'": "skip_on_exit_code must be a number",
    "jar='a.jar', skip_on_exit_code=['3']": "skip_on_exit_code must be a number",
    "jar='a.jar', skip_on_exit_code=True": "skip_on_exit_code must be a number",
    "jar='a.jar', resources={'limits': {'memory': '4 gigs'}}": "resources.limits.memory",
    "jar='a.jar', resources={'limit': {}}": "the nearest valid key is limits",
    "jar='a.jar', fail_on_exit_code='3'": "fail_on_exit_code must be a number",
    "jar='a.jar', fail_on_exit_code=range(3)": "fail_on_exit_code cannot have 0",
    "jar='a.jar', fail_on_exit_code=[2, 3], skip_on_exit_code=3": "the code 3 is in both",
    "jar='a.jar', logging_interval=0": "logging_interval must be a positive",
    "jar='a.jar', logging_interval='5m'": "logging_interval must be a positive",
    "jar='a.jar', launch_timeout=timedelta(0)": "launch_timeout: should be greater than 0",
    "jar='a.jar', kubernetes_conn_id=''": "kubernetes_conn_id must be text",
    "jar='a.jar', links=['https://a']": "links must be a map",
    "jar='a.jar', deferrable='{{ ds }}'": "deferrable is not templated",
    "jar='a.jar', warm_pods='{{ params.n }}'": "warm_pods: it is not templated",
    "jar='a.jar', jvm_args='-Dday={{ ds }}'": "jvm_args: should be a valid list",
    "jar='a.jar', jvm_args=['{{ ds }}', None]": "jvm_args[1]",
    "jar='a.jar', resources={'limit': {'memory': '{{ ds }}'}}": "the nearest valid key is limits",
    "jar='a.jar', resources={'limits': {'memory': '{{ ds }}', 'cpu': 'two'}}": "resources.limits.cpu",
    "jar='a.jar', resources={'cpus': 2}": "cpus is not a known key",
    "jar='a.jar', resources={'limits': {}}, container_resources={'requests': {}}": "keep one",
    "jar='a.jar', pod_template={'spec': {'nodeName': '{{ ds }}', 'hostPID': True}}": "spec.hostPID",
    "jar='a.jar', pod_template=(lambda pod: pod.update(spec=pod) or pod)({})": "contains itself",
    "jar='a.jar', service_account_name='secret'": "for `service_account_name`, use `service_account`",
    "jar='a.jar', node_selector={}": "use spec.nodeSelector in `pod_template`",
    "jar='a.jar', on_finish_action='keep_pod'": "use JvmPodOperator",
    "jar='a.jar', queue='java'": "Use another queue, and coordinator='pods'",
    "jar='a.jar', warm_pods=-1": "warm_pods",
    "jar='a.jar', warm_pod=1": "warm_pod",
    "jar='a.jar', pod_template={'spec': {'containers': 1}}": "containers",
}
FORMS = {
    "operator": "JvmOperator(task_id='job', {})",
    "mapped": "JvmOperator.partial(task_id='job', {}).expand(image=['a'])",
    "decorator": "task.jvm(task_id='job', {})(lambda: [])()",
    "override": "task.jvm(task_id='job')(lambda: []).override({})()",
}
PROGRAM = """
import inspect, json, sys
from datetime import timedelta
from airflow.sdk import DAG, task

before = set(sys.modules)
from jvmpods import JvmOperator

with DAG("right"):
    first = JvmOperator(task_id="job", jar="a.jar", resources={"limits": {"memory": "1Gi"}}, warm_pods=1)
    mapped = JvmOperator.partial(task_id="mapped", jar="a.jar", resources={"limits": {"cpu": 1}})
    try:
        mapped.expand(args=first.output).args = []
    except AttributeError as error:
        expanded = str(error)
    JvmOperator(task_id="image", image="orders:1.4")
    JvmOperator(task_id="command", command=first.output, files={"sql": "/sql"}, file_contents=first.output)
    task.jvm(task_id="decorated", jar="a.jar", pod_template={"spec": {}})(lambda day: [day])(first.output)
found = {"imported": sorted(set(sys.modules) - before), "expanded": expanded}
found["arguments"] = list(inspect.signature(JvmOperator.__init__).parameters)
for source in json.load(sys.stdin):
    try:
        with DAG("wrong"):
            eval(source)
    except (TypeError, ValueError) as error:
        found[source] = str(error)
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    """From one process, since importing Airflow takes seconds."""
    home = tmp_path_factory.mktemp("home")
    sources = [form.format(arguments) for form in FORMS.values() for arguments in WRONG]
    env = {**environment(home), "AIRFLOW__SDK__QUEUE_TO_COORDINATOR": '{"java": "pods"}'}
    options = {"env": env, "input": json.dumps(sources), "text": True, "capture_output": True}
    done = subprocess.run([sys.executable, "-c", PROGRAM], **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("form", FORMS)
def test_arguments_that_are_wrong_in_themselves_are_refused_and_not_quoted(parsed, form):
    # A mapped task may yet expand what is missing, and the decorator takes no args.
    errors = {
        arguments: parsed.get(FORMS[form].format(arguments), "accepted")
        for arguments in WRONG
        if not ("task.jvm" in FORMS[form] and " args=" in arguments)
        and not (form == "mapped" and WRONG[arguments].startswith("give jar"))
    }
    assert {given: error for given, error in errors.items() if WRONG[given] not in error} == {}
    assert "secret" not in str(errors.values())


def test_a_policy_cannot_set_what_a_task_expands(parsed):
    assert "mapped expands args" in parsed["expanded"]


def test_a_dag_file_loads_neither_kubernetes_nor_the_launcher(parsed):
    heavy = ("kubernetes", "jvmpods_coordinator.launch", "jvmpods_link.transport")
    assert "jvmpods.operators" in parsed["imported"]
    assert [name for name in parsed["imported"] if name.startswith(heavy)] == []


def test_each_kwarg_of_a_pod_is_an_argument(parsed):
    # A plain main does not speak the supervisor's schema.
    assert PodKwargs.model_fields.keys() - {"schema_version", *parsed["arguments"]} == set()


def test_a_script_can_import_an_operator_that_the_local_settings_import_too(tmp_path):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/airflow_local_settings.py").write_text("from jvmpods import JobFailed, JvmOperator")
    env = {**environment(tmp_path), "AIRFLOW_HOME": str(tmp_path)}
    script = "from jvmpods import JvmOperator; import sys; print('airflow_local_settings' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout.endswith("True\n"), done.stderr
