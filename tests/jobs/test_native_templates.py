"""Text stays text in a Dag with `render_template_as_native_obj`."""

import json
import subprocess
import sys

import pytest

from devenv.airflow.settings import environment

TYPED = ["1.10", "2024_01", "1,2", "12e3", "0x1F", "None", "'quoted'", "two\r\nlines\n"]
PROGRAM = """
import json, sys
from unittest import mock
from airflow.sdk import DAG, task
from jvmpods import JvmOperator

typed = json.load(sys.stdin)
texts = {"jar": "1.10", "image": "2.50", "properties": {"p": "3,4"}, "env": {"V": "2.50"}}
with DAG("native", render_template_as_native_obj=True):
    templates = ["{{ params.text }}", "1.{{ params.number }}", "{{ params.map }}", "{{ true }}"]
    operators = [
        JvmOperator(task_id="plain", args=typed, **texts),
        JvmOperator.partial(task_id="mapped", **texts).expand(args=[typed]),
        task.jvm(task_id="decorated", **texts)(lambda *given: given)(*typed, "{{ params.number }}").operator,
        JvmOperator(task_id="templates", jar="{{ params.text }}", args=templates, env="{{ params.map }}"),
        JvmOperator(task_id="contents", command=templates, file_contents={"a": "v={{ params.text }}\\n"}),
    ]
found = {}
for operator in operators:
    params = {"text": "1.10", "number": 10, "map": {"a": 1}}
    context = {"ti": mock.MagicMock(map_index=0, _upstream_map_indexes={}), "task": operator}
    context |= {"params": params, "dag": operator.dag, "dag_run": mock.Mock(conf={})}
    operator.render_template_fields(context)
    found[operator.task_id] = {name: getattr(context["task"], name) for name in operator.template_fields}
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    options = {"env": environment(tmp_path_factory.mktemp("home")), "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", PROGRAM], input=json.dumps(TYPED), **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("form", ["plain", "mapped", "decorated"])
def test_literal_text_stays_as_typed(rendered, form):
    fields = rendered[form]
    assert (fields["jar"], fields["image"]) == ("1.10", "2.50")
    assert (fields["properties"], fields["env"]) == ({"p": "3,4"}, {"V": "2.50"})
    assert fields.get("op_args", fields["args"]) == ([*TYPED, 10] if form == "decorated" else TYPED)


def test_a_template_gives_text_unless_its_one_expression_is_something_else(rendered):
    fields = rendered["templates"]
    assert fields["args"] == ["1.10", "1.10", {"a": 1}, True]
    assert (fields["jar"], fields["env"]) == ("1.10", {"a": 1})


def test_a_files_text_keeps_its_last_newline(rendered):
    assert rendered["contents"]["file_contents"] == {"a": "v=1.10\n"}
    assert rendered["contents"]["command"][:2] == ["1.10", "1.10"]
