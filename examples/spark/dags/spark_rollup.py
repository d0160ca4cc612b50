"""Sums orders by region with Spark: the driver is the task's pod, and two more pods are its executors."""

from airflow.sdk import DAG, task

from jvmpods import SparkOperator

with DAG("spark", schedule=None, params={"orders": 100_000}):
    rollup = SparkOperator(
        task_id="rollup",
        image="spark:4.3.0",
        namespace="{{ var.value.spark_namespace }}",
        application="jobs/rollup.py",
        application_args=["{{ params.orders }}"],
        num_executors=2,
        executor_memory="512m",
        driver_memory="512m",
        conf={
            # Small enough for a laptop.
            "spark.kubernetes.executor.request.cores": "250m",
            "spark.sql.shuffle.partitions": 2,
            # The job is so short that it would otherwise end before the second executor has come.
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "5m",
        },
    )

    @task
    def load(result: dict) -> None:
        print(f"Loaded: {result['totals']}, from {result['executors']} executors")

    load(rollup.output)
