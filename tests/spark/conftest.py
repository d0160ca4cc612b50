import shutil
from pathlib import Path

import pytest

from devenv.java import compile_classes, write_jar
from devenv.release import spark_namespace, temporary_release
from devenv.site import Site
from devenv.spark import spark_home
from tests.spark.jobs import SparkJob

APPS = Path(__file__).with_name("apps")


@pytest.fixture(scope="session")
def spark_ns(cluster):
    with spark_namespace(cluster) as namespace:
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "lake"}}
        cluster.create(account, namespace)
        yield namespace


@pytest.fixture(scope="session")
def spark_release(cluster, spark_ns):
    policy = {"spark": True, "sparkServiceAccounts": ["lake"], "claims": ["gates"], "secrets": ["pull-*"]}
    values = {"taskNamespaces": {spark_ns: policy}, "imagePullSecrets": ["pull-chart"]}
    with temporary_release(cluster, values) as release:
        yield release


@pytest.fixture(scope="session")
def gates(cluster, spark_ns, tmp_path_factory):
    """A job waits until a file of its name is here."""
    folder = tmp_path_factory.mktemp("gates")
    cluster.claim(spark_ns, "gates", folder)
    return folder


@pytest.fixture
def bundle(tmp_path):
    folder = shutil.copytree(APPS, tmp_path / "bundle")
    classes = compile_classes((APPS / "Rollup.java").read_text(), [spark_home(3) / "jars" / "*"])
    write_jar(folder / "rollup.jar", classes)
    return folder


@pytest.fixture
def job(spark_release, spark_ns, supervised, bundle, gates):
    yield (job := SparkJob(Site(spark_release, supervised, bundle), spark_ns, bundle, gates))
    job.remove()
