"""Makes a job of `SparkOperator`'s arguments: `spark-submit`, and a pod that can be the driver.

What only the pod knows, such as its IP, stands in the command as `$(NAME)`, which the sidecar fills in.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from jvmpods.arguments import as_text
from jvmpods.job import Job
from jvmpods.spark.arguments import LISTS, entries, holds_a_name, on_kubernetes
from jvmpods.spark.executors import TEMPLATE_FILE, executor_template
from jvmpods.spark.memory import driver_heap, driver_resources
from jvmpods.spark.paths import place_paths
from jvmpods_api import names
from jvmpods_api.models import Json
from jvmpods_api.pod.build import literal
from jvmpods_api.pod.template import task_container, with_task_container

DRIVER_PORTS = {"spark.driver.port": 7078, "spark.driver.blockManager.port": 7079}
"""The chart's network policy admits executors to these."""

_OPTIONS = {
    "java_class": "--class",
    "yarn_queue": "--queue",
    **{
        name: f"--{name.replace('_', '-')}"
        for name in (
            *LISTS,
            *("name", "driver_class_path", "properties_file", "keytab", "principal", "proxy_user"),
            *("driver_memory", "executor_memory", "num_executors", "executor_cores", "total_executor_cores"),
        )
    },
}
_POD_FIELDS = {
    "JVMPODS_POD_IP": "status.podIP",
    "JVMPODS_POD_NAME": "metadata.name",
    "JVMPODS_POD_NAMESPACE": "metadata.namespace",
    "JVMPODS_POD_ACCOUNT": "spec.serviceAccountName",
}
_OWN_CLUSTER = "k8s://https://$(KUBERNETES_SERVICE_HOST):$(KUBERNETES_SERVICE_PORT)"
_ADDRESS = {"spark.driver.host": "$(JVMPODS_POD_IP)", "spark.driver.bindAddress": "$(JVMPODS_POD_IP)"}
_PULL_SECRETS = "spark.kubernetes.container.image.pullSecrets"
_ON_KUBERNETES = {
    **_ADDRESS,
    **{key: str(port) for key, port in DRIVER_PORTS.items()},
    "spark.kubernetes.namespace": "$(JVMPODS_POD_NAMESPACE)",
    "spark.kubernetes.driver.pod.name": "$(JVMPODS_POD_NAME)",
    "spark.kubernetes.container.image": "$(JVMPODS_POD_IMAGE)",
    "spark.kubernetes.container.image.pullPolicy": "$(JVMPODS_POD_PULL_POLICY)",
    "spark.kubernetes.executor.podTemplateFile": TEMPLATE_FILE,
    # Otherwise any pod that reaches the driver could pass for an executor, and be handed all of `conf`.
    "spark.authenticate": "true",
    # It would hold the driver's files of settings, passwords included.
    "spark.kubernetes.executor.disableConfigMap": "true",
    # So the driver needs no right to Services or claims, and an executor's claim goes with that executor.
    "spark.kubernetes.driver.service.deleteOnTermination": "false",
    "spark.kubernetes.driver.ownPersistentVolumeClaim": "false",
    "spark.kubernetes.driver.reusePersistentVolumeClaim": "false",
}


def submitting(
    job: Job, given: Mapping[str, Any], instance_key: str = "", of_this_try: Mapping[str, str] = {}
) -> Job:
    """`of_this_try` are settings that may differ in a later try, which must still be able to join."""
    master, own_conf = given["master"], _escaped(given["conf"])
    paths, sent = place_paths(given, job.dag_folder)
    is_driver, is_local = on_kubernetes(master), (master or "").startswith("local")
    conf, contents = {} if is_local else dict(_ADDRESS), {}
    if is_driver:
        container = own_conf.get("spark.kubernetes.executor.podTemplateContainerName")
        template = executor_template(given["executor_pod_template"], job.dag_folder, container, instance_key)
        contents[TEMPLATE_FILE] = json.dumps(template)
        conf |= _ON_KUBERNETES
        if "serviceAccountName" not in template["spec"]:
            # For its cloud identity. They get no token for the API server.
            conf["spark.kubernetes.authenticate.executor.serviceAccountName"] = "$(JVMPODS_POD_ACCOUNT)"
        own_conf[_PULL_SECRETS] = f"$({names.PULL_SECRETS_VARIABLE}),{own_conf.get(_PULL_SECRETS, '')}"
    if given["packages"] or "spark.jars.packages" in own_conf:
        conf["spark.jars.ivy"] = "/tmp/ivy"  # The image's user has no home.
    # After its key, an account such as `spark` would be masked wherever the log has that word.
    named = {key: value for key, value in own_conf.items() if holds_a_name(key)}
    variables = {key: f"JVMPODS_SPARK_{index}" for index, key in enumerate((*named, *of_this_try))}
    conf |= own_conf | {key: f"$({name})" for key, name in variables.items()}
    options = {**given, **paths, "driver_memory": (heap := driver_heap(given)) and f"{heap}m"}
    if not (given["name"] or "spark.app.name" in conf):
        options["name"] = job.task_id
    env = _escaped(job.env) | _escaped(given["env_vars"]) | {variables[key]: named[key] for key in named}
    return job._replace(
        command=[
            literal(given["spark_binary"] or "spark-submit"),
            *("--master", literal(master) if master else _OWN_CLUSTER, "--deploy-mode", "client"),
            *_options(options),
        ],
        args=[
            *(word for key, value in conf.items() for word in ("--conf", f"{literal(key)}={value}")),
            *(literal(as_text(word)) for word in (paths["application"], *(given["application_args"] or ()))),
        ],
        env={
            # Spark's UI has no login, and listens here. `kubectl port-forward` still reaches it.
            "SPARK_LOCAL_IP": "127.0.0.1" if is_driver or is_local else "$(JVMPODS_POD_IP)",
            **env,
            "PATH": f"{env.get('PATH', '$(PATH)')}:$(SPARK_HOME)/bin",
        },
        file_contents={**(job.file_contents or {}), **contents},
        # One that is writable, for Spark's warehouse, whatever the image's user and root.
        working_dir=".",
        # The coordinator's volumes are claims in another namespace than Spark's, and are not needed.
        pod_kwargs={"jar_volumes": [], **job.pod_kwargs, "files": sent or None},
        final_kwargs=partial(_driver_pod, given, job.pod_kwargs),
        expands_variables=True,
        try_env={variables[key]: value for key, value in of_this_try.items()},
        spark_driver=is_driver,
    )


def _escaped(given: Mapping[str, Any] | None) -> dict[str, str]:
    return {name: literal(as_text(value)) for name, value in (given or {}).items()}


def _options(given: Mapping[str, Any]) -> list[str]:
    words = ["--verbose"] if given["verbose"] else []
    for name, option in _OPTIONS.items():
        if text := ",".join(entries(given[name])) if name in LISTS else given[name]:
            words += [option, literal(as_text(text))]
    return words


def _driver_pod(given: Mapping[str, Any], own_kwargs: Mapping[str, Any], template: Mapping[str, Any]) -> Json:
    container = task_container(dict(template))
    env = [{"name": name, "valueFrom": {"fieldRef": {"fieldPath": at}}} for name, at in _POD_FIELDS.items()]
    # Kubernetes' default, whereas Spark's would leave executors with an older `latest` than their driver.
    moves = re.fullmatch(r"(.*/)?[^/:@]+(:latest)?", container["image"])
    policy = container.get("imagePullPolicy") or ("Always" if moves else "IfNotPresent")
    return {
        "pod_template": with_task_container(env=env),
        "env": {"JVMPODS_POD_IMAGE": container["image"], "JVMPODS_POD_PULL_POLICY": policy},
        "resources": driver_resources(given, container, dict(own_kwargs)),
    }
