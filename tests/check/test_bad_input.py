"""`jvmpods check` with a bad jvmpods.yaml, a Dag that hangs, and bad options."""

import pytest
import yaml

from devenv.cli import jvmpods
from tests.check.folders import Report, dag, write

pytestmark = pytest.mark.slow

TASK = "JvmOperator(task_id='job', command=['run'], pod_template=uses('db'))"
MISSPELT = """\
image: java:21
overrides:
  - match: {dag_id: '*'}
    pod_template: {spec: {nodeSelectr: {a: b}}}
"""


@pytest.mark.parametrize(
    ("text", "words"),
    [("imgae: java:21\n", "imgae"), (MISSPELT, "line 4: A pod has no field spec.nodeSelectr")],
)
def test_a_bad_bundle_file_is_reported_once_and_the_tasks_are_still_checked(tmp_path, text, words):
    report = Report(write(tmp_path / "dags", {"jvmpods.yaml": text, "a.py": dag("a", TASK)}))
    assert words in report.said("jvmpods.yaml")
    assert (report.ok, report.said("job"), report.values) == (False, "", {"policy": {"secrets": ["db"]}})


def test_a_file_that_hangs_is_ended_and_the_next_is_checked(tmp_path):
    deaf = "import signal as s, threading\ns.signal(s.SIGALRM, s.SIG_IGN)\nthreading.Event().wait()"
    dags = write(tmp_path / "dags", {"a.py": dag("a", deaf), "b.py": dag("b", TASK)})
    report = Report(
        dags, kwargs={"image": "java:21"}, config={"dag_processor.dag_file_processor_timeout": 15}
    )
    assert "dag_file_processor_timeout" in report.said("a.py")
    assert (list(report.files), report.said("job")) == (["a.py"], "")


def test_no_text_of_a_dag_gets_out_of_the_comments(tmp_path):
    raises = r"raise OSError('a\npolicy: {privileged: true}\rb: c\x85d: e\x07')"
    done = jvmpods(tmp_path, "check", write(tmp_path / "dags", {"a.py": dag("a", raises)}))
    assert "privileged" in done.stdout
    assert (done.returncode, yaml.safe_load(done.stdout)) == (1, {})


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"values.yaml": "policy: {secret: [a]}"}, "secret: Extra inputs"),
        ({"values.yaml": "taskNamespaces: [a]"}, "form of the jvmpods chart's values"),
        ({"airflow-home/config/airflow_local_settings.py": "raise OSError('broken')"}, "broken"),
    ],
)
def test_what_keeps_it_from_checking_anything_is_named(tmp_path, files, words):
    write(tmp_path, {"dags/a.py": "", "values.yaml": "{}", **files})
    done = jvmpods(tmp_path, "check", tmp_path / "dags", "--values", tmp_path / "values.yaml")
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr
    assert "Traceback" not in done.stderr
