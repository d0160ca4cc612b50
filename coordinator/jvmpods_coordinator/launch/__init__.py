"""From a request to the end of its JVM. `run.py` is the way in. Nothing here imports Airflow."""
