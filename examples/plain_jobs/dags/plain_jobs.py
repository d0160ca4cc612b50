"""Two published JARs, unchanged, as tasks: H2 runs a SQL script, and Saxon a stylesheet on its result."""

import json

from airflow.sdk import DAG, Param, task

from jvmpods import JvmOperator

XCOM = "/airflow/xcom/return.json"

with DAG("plain_jobs", schedule=None, params={"minimum": Param(10, type="integer")}):
    totals = JvmOperator(
        task_id="totals",
        classpath="jars/h2.jar",
        main_class="org.h2.tools.RunScript",
        args=[
            "-url",
            "jdbc:h2:mem:;INIT=SET @minimum = {{ params.minimum }}\\;SET @output = '" + XCOM + "'",
            "-script",
            "totals.sql",
        ],
        files=["totals.sql"],
    )

    @task.jvm(jar="jars/Saxon-HE.jar", files=["summary.xsl"])
    def summarize(by_region: dict[str, int]) -> list[str]:
        return ["-xsl:summary.xsl", "-it", f"-o:{XCOM}", f"totals={json.dumps(by_region)}"]

    @task
    def load(summary: dict[str, object]) -> None:
        print(f"Loaded: {summary['total']}, most of it from the {summary['best']}")

    load(summarize(totals.output))
