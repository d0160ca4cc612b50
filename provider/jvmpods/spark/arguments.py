"""Checks a `SparkOperator`'s arguments: when its Dag is parsed, and again once they have been rendered."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from jvmpods.arguments import has_template, is_template, plain, value_problems
from jvmpods.spark.memory import size_problems
from jvmpods_coordinator.airflow.deferred import is_deferred

PATHS = ("application", "files", "py_files", "archives", "jars", "keytab", "properties_file")
LISTS = ("files", "py_files", "archives", "jars", "packages", "exclude_packages", "repositories")
_COUNTS = ("num_executors", "executor_cores", "total_executor_cores")
_TEXTS = (
    *("application", "master", "deploy_mode", "java_class", "name", "driver_class_path", "spark_binary"),
    *("driver_memory", "executor_memory", "keytab", "principal", "proxy_user", "properties_file"),
    "yarn_queue",
)
TEMPLATED = (*_TEXTS, *LISTS, *_COUNTS, "conf", "application_args", "env_vars", "executor_pod_template")

NOT_INHERITED = {
    **dict.fromkeys(("jar", "command"), "Use `application`"),
    "classpath": "Use `application` and `jars`",
    "main_class": "Use `java_class`",
    "args": "Use `application_args`",
    **dict.fromkeys(("jvm_args", "properties"), "Use spark.driver.extraJavaOptions in `conf`"),
    "java_executable": "Set JAVA_HOME in `env_vars`",
    "working_dir": "The driver starts in a writable folder that has the bundle's files",
    "jar_conn_id": "Spark opens an address itself, so give its login in `conf`",
    "registry_conn_id": "Name a pull Secret in `pod_template`",
    "oom_retry_memory": "Use a template with ti.try_number in `driver_memory`",
}
"""The arguments of `JvmOperator` that mean nothing here, each with its cure."""
_TRACKING = ("status_poll_interval", "track_driver_via_k8s_api", "yarn_track_via_rm_api", "yarn_rm_auth")
REFUSED = {
    **NOT_INHERITED,
    **dict.fromkeys(_TRACKING, "Leave it out: the driver is the task's own pod, so nothing is polled"),
    "conn_id": "Give `master` and `namespace`, or `kubernetes_conn_id` for another cluster",
    "use_krb5ccache": "The worker's ticket cache is not in the pod, so give `keytab` and `principal`",
    "post_submit_commands": "Use `on_success_callback`, or a task of its own. The pod ends with its driver",
    "reconnect_on_retry": "Use `durable`",
}

_OWN_KEYS = {"spark.master": "Use `master`", "spark.remote": "Use `master`"}
_OWN_KEYS_ON_KUBERNETES = {
    "spark.kubernetes.namespace": "Use `namespace`",
    "spark.kubernetes.container.image": "Use `image`",
    "spark.kubernetes.authenticate.driver.*": "Use `service_account`",
    "spark.kubernetes.driverEnv.*": "Use `env_vars`",
    "spark.kubernetes.driver.pod.name": "Leave it out: the driver is the task's pod",
    "spark.kubernetes.driver.*.cores": "Use `resources`",
    "spark.kubernetes.driver.container.image": "Use `image`",
    **{
        f"spark.kubernetes.driver.{part}*": "Use `pod_template`"
        for part in ("label", "annotation", "podTemplate", "secret", "volumes", "node", "scheduler")
    },
    "spark.kubernetes.executor.podTemplateFile": "Use `executor_pod_template`",
    "spark.kubernetes.executor.label.jvmpods.dev/*": "Choose another prefix",
    "spark.kubernetes.executor.disableConfigMap": "Leave it out, and send executors' settings in `files`",
    "spark.kubernetes.executor.deleteOnTermination": "Leave it out: no executor outlives its try",
    "spark.kubernetes.allocation.pods.allocator": "Leave it out: the driver's pod must own the executors",
    **dict.fromkeys(
        (f"spark.driver.{part}" for part in ("host", "bindAddress", "port", "blockManager.port")),
        "Leave it out: executors reach the driver at its pod's IP, on ports that the chart admits",
    ),
}
_DEPLOY_MODE = "spark.submit.deployMode"
_MASTER = re.compile(r"local(\[(\d+|\*)(,\s*\d+)?\]|-cluster\[.+\])?|yarn|(k8s|spark|mesos)://\S+")
_HOLDS_A_NAME = re.compile(
    r"spark\.kubernetes\..*\.(secrets\..+|secretKeyRef\..+|pullSecrets|serviceAccountName)|(?i:.*(key|token|secret)[._]?(file|path))"
)


def refuse(kwargs: Mapping[str, Any]) -> None:
    for name in filter(REFUSED.__contains__, kwargs):
        raise TypeError(f"{kwargs.get('task_id')}: SparkOperator takes no `{name}`. {REFUSED[name]}.")


def on_kubernetes(master: str | None) -> bool:
    return not master or master.startswith("k8s://")


def holds_a_name(key: object) -> bool:
    """Whether that key of `conf` names a Secret, an account or a file. Airflow may take it for secret."""
    return bool(_HOLDS_A_NAME.fullmatch(str(key)))


def entries(given: Any) -> list[str]:
    """Of a list, or of text with commas as `spark-submit` takes it."""
    parts = given if isinstance(given, list | tuple) else [given]
    split = (entry.strip() for part in parts if isinstance(part, str) for entry in part.split(","))
    return list(filter(None, split))


def check(attributes: Mapping[str, Any], *, rendered: bool = False) -> None:
    """Raises `ValueError`. It quotes no value that may be a secret."""

    def is_known(value: Any) -> bool:
        return value is not None and (rendered or not (is_deferred(value) or has_template(value)))

    given = {name: plain(attributes.get(name)) for name in TEMPLATED}
    for problem in _shape_problems(given, rendered=rendered):
        raise ValueError(problem)
    for problem in _problems(given, is_known):
        raise ValueError(problem)


def _shape_problems(given: Mapping[str, Any], *, rendered: bool) -> Iterator[str]:
    shapes: dict[str, tuple[Any, str]] = {
        **dict.fromkeys(_TEXTS, (str, "text")),
        **dict.fromkeys(LISTS, (str | list, "a list, or text with commas")),
        **dict.fromkeys(_COUNTS, (int | str, "a whole number")),
        **dict.fromkeys(("conf", "env_vars"), (dict, "a map from names to values")),
        "application_args": (list, 'a list with one entry for each argument, such as ["--day", "{{ ds }}"]'),
        "executor_pod_template": (dict | str, "a Pod manifest, or the path of one"),
    }
    for name, (kind, words) in shapes.items():
        value = given[name]
        if value is None or (not rendered and (is_deferred(value) or is_template(value))):
            continue
        if not isinstance(value, kind):
            yield f"{name} must be {words}."
        yield from value_problems(name, value)
        if name in LISTS and not all(isinstance(entry, str) or is_deferred(entry) for entry in value):
            yield f"each entry of {name} must be text."
        for key in value if name in ("conf", "env_vars") else ():
            if not (isinstance(key, str) and re.fullmatch(r"[^=\s\0]+", key)) or has_template(key):
                yield f"each name in {name} must be text with no =, space or template."
            if value[key] is None:
                yield f"{name}[{key!r}] is None. Give it a value, or leave it out."


def _problems(given: Mapping[str, Any], is_known: Callable[[Any], bool]) -> Iterator[str]:
    known = {name: value for name, value in given.items() if is_known(value)}
    every_key = given["conf"] if isinstance(given["conf"], dict) else {}
    conf = {key: value for key, value in every_key.items() if is_known(value)}
    if "application" in known and not known["application"].strip():
        yield "application must name a JAR or a Python file, such as jars/rollup.jar."
    if any(mode not in (None, "", "client") for mode in (known.get("deploy_mode"), conf.get(_DEPLOY_MODE))):
        yield (
            "only client mode is run, since the task's own pod is the driver. Leave out deploy_mode and "
            f"{_DEPLOY_MODE}: the driver is in the cluster all the same."
        )
    for name in _COUNTS:
        if not re.fullmatch(r"[0-9]+", str(known.get(name, 0))):
            yield f"{name} must be a whole number, such as 4."
    for name in PATHS:
        if any(entry.startswith("image:") for entry in entries(known.get(name))):
            yield f"{name} has a path with image:. Spark spells that local://, as in local:///opt/app.jar."
    yield from size_problems(known, conf)
    for side in ("driver", "executor"):
        if "-Xmx" in str(every_key.get(f"spark.{side}.extraJavaOptions")):
            yield f"Spark takes no -Xmx in spark.{side}.extraJavaOptions. Use `{side}_memory`."
    if isinstance(given["application_args"], list) and None in given["application_args"]:
        yield "an entry of application_args is None. Give it a value, or leave it out."
    own_keys = _OWN_KEYS
    if given["master"] is None or "master" in known:
        yield from _master_problems(known.get("master"), given)
        own_keys = {**_OWN_KEYS, **(_OWN_KEYS_ON_KUBERNETES if on_kubernetes(known.get("master")) else {})}
    for key in every_key:
        for cure in (cure for glob, cure in own_keys.items() if fnmatchcase(key, glob)):
            yield f"conf cannot set {key}, which is up to jvmpods. {cure}."


def _master_problems(master: str | None, given: Mapping[str, Any]) -> Iterator[str]:
    if master and not _MASTER.fullmatch(master):
        yield "master must be like local[*], yarn or spark://host:7077. Leave it out for the task's cluster."
    if given["yarn_queue"] and master != "yarn":
        yield 'yarn_queue needs master="yarn". On Kubernetes, choose a `namespace` instead.'
    if given["total_executor_cores"] and on_kubernetes(master):
        yield "total_executor_cores means nothing on Kubernetes. Use num_executors and executor_cores."
