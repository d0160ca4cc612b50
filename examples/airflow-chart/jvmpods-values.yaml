# For the jvmpods chart, in the namespace of an Airflow release named `airflow`. Add `image`.
airflow:
  serviceAccounts:
    # Each Celery worker set has an account of its own.
    - airflow-worker-java
    # Parses JARs in pods.
    - airflow-dag-processor
    # Waits for deferred jobs.
    - airflow-triggerer
    # These two let a pod go when its task ends while no worker holds it.
    - airflow-api-server
    - airflow-scheduler
policy:
  # The claims that tasks may mount, such as [airflow-dags]. The example sends its JARs, and so needs none.
  claims: []
