"""What only `SparkOperator` has: an application with a class, and the executors' pod."""

from __future__ import annotations

import json
from collections.abc import Iterator

from jvmpods.check.pod_fields import field_faults
from jvmpods.check.program_files import lacks_class
from jvmpods.job import Job
from jvmpods.spark.arguments import PATHS, entries
from jvmpods.spark.executors import TEMPLATE_FILE
from jvmpods.spark.operator import SparkOperator
from jvmpods_coordinator.airflow.unknowns import UNKNOWN_APPLICATION, Foreseen
from jvmpods_coordinator.jars.manifest import main_section
from jvmpods_coordinator.jars.neighbours import is_jar

_BRING_CLASSES = ("spark.jars", "spark.jars.packages", "spark.driver.extraClassPath")


def leave_out_files(operator: SparkOperator) -> None:
    for name in (*PATHS, "executor_pod_template"):
        setattr(operator, name, UNKNOWN_APPLICATION if name == "application" else None)


def executor_faults(job: Job) -> Iterator[str]:
    manifest = json.loads((job.file_contents or {}).get(TEMPLATE_FILE, "{}"))
    return (f"In executor_pod_template: {fault}" for fault in field_faults(manifest))


def class_faults(instance: Foreseen, job: Job) -> Iterator[str]:
    """Only if all its JARs are on the worker, and the class is not Spark's own."""
    operator = instance.operator
    jars = [job.dag_folder / entry for entry in (str(operator.application), *entries(operator.jars))]
    elsewhere = (
        instance.unknown & {"jars", "packages", "conf", "java_class", "driver_class_path"}
        or any((operator.packages, operator.driver_class_path, operator.properties_file))
        or any(key in (operator.conf or ()) for key in _BRING_CLASSES)
    )
    if elsewhere or not all(is_jar(jar.name) and jar.is_file() for jar in jars):
        return
    if not (name := operator.java_class or main_section(jars[0]).main_class):
        yield f"The manifest of {operator.application} has no Main-Class. Give `java_class`."
    elif not name.startswith("org.apache.spark.") and lacks_class(name, list(map(str, jars)), ()):
        yield f"The class {name} is not in `application` or `jars`."
