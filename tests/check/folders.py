"""Folders of Dags, and the report of `jvmpods check` on them."""

import json
import textwrap

from devenv.cli import jvmpods

HEAD = """\
from airflow.sdk import DAG, Param, task
from jvmpods import JvmOperator, SparkOperator

JRE = "java:21"


def spec(**fields):
    return {"spec": fields}


def uses(secret):
    return spec(containers=[{"name": "task", "envFrom": [{"secretRef": {"name": secret}}]}])

"""
KPO_HEAD = """\
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.secret import Secret
from kubernetes.client import models as k8s
from jvmpods import JvmPodOperator
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return folder


def dag(dag_id, tasks, arguments="", head=""):
    body = textwrap.indent(textwrap.dedent(tasks), "    ")
    return f"{HEAD}{head}\nwith DAG({dag_id!r}, {arguments}):\n{body}"


class Report:
    def __init__(self, dags, *arguments, **options):
        self.done = jvmpods(dags.parent, "check", dags, "-o", "json", *arguments, **options)
        assert self.done.stdout, self.done.stderr
        whole = json.loads(self.done.stdout)
        assert "ok" in whole, whole
        assert self.done.returncode == (0 if whole["ok"] else 1)
        self.ok, self.values = whole["ok"], whole["values"]
        self.files = {each["file"]: each for each in whole["files"]}
        self.tasks = {each["task_id"]: each for each in whole["tasks"]}

    def said(self, name, kind="faults"):
        """Of a task or a file."""
        return "\n".join({**self.files, **self.tasks}[name][kind])
