"""Runs a plain command with the fields of `Job` that only JvmPodOperator and SparkOperator set."""

import secrets

_DAG = """
from airflow.sdk import DAG
from jvmpods import JvmOperator


class WithFields(JvmOperator):
    def _job(self, context):
        return super()._job(context)._replace(**{fields!r})


with DAG("jobs"):
    WithFields(task_id={task_id!r}, command=["sh", "-c", {script!r}], **{arguments!r})
"""


def start_script(site, folder, script, fields, arguments=None, *, task_id=None, **options):
    task_id, name = task_id or f"job_{secrets.token_hex(4)}", f"dag_{secrets.token_hex(4)}.py"
    (folder / name).write_text(
        _DAG.format(fields=fields, task_id=task_id, script=script, arguments=arguments or {})
    )
    where = {"bundle": folder, "dag_rel_path": name, "queue": "default"}
    return site.start(None, dag_id="jobs", task_id=task_id, jvm_args=[], **where, **options)
