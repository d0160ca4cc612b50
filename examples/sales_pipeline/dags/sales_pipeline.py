"""Two Java tasks feed a Python task. The Java side is in `sales-pipeline.jar`."""

from airflow.sdk import dag, task


@dag(schedule=None)
def sales_pipeline():
    @task.stub(queue="java")
    def extract(): ...

    @task.stub(queue="java")
    def transform(records): ...

    @task
    def load(value):
        print(f"Loaded: {value}")

    load(transform(extract()))


sales_pipeline()
