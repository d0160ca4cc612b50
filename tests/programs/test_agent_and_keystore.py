"""JaCoCo as a `-javaagent`, and a PKCS #12 store, both from the bundle and by relative paths."""

import shutil
import subprocess
from pathlib import Path

import pytest

from devenv import maven
from devenv.java import compile_classes, write_jar
from devenv.release import WITH_ARCHIVES
from devenv.site import start_record
from devenv.tools import java_home
from tests.programs.outcome import directly, in_a_pod, spelled
from tests.programs.recipes import block, start_recipe

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

HERE = Path(__file__).parent
VALUES = WITH_ARCHIVES
PASSWORD = "opens-the-store"
STORES = [
    f"-Djavax.net.ssl.{store}{setting}"
    for store in ("keyStore", "trustStore")
    for setting in ("=certs/partner.p12", f"Password={PASSWORD}")
]
IMPORTS_CERTIFICATES = """#!/bin/sh -eu
# Stands in for Temurin's script.
test "$USE_SYSTEM_CA_CERTS"
keytool -importcert -noprompt -file /certificates/*.crt -keystore /tmp/cacerts -storepass changeit
export JAVA_TOOL_OPTIONS="-Djavax.net.ssl.trustStore=/tmp/cacerts -Djavax.net.ssl.trustStorePassword=changeit"
exec "$@"
"""


def keytool(bundle, *arguments):
    store = ["-keystore", "certs/partner.p12", "-storepass", PASSWORD]
    subprocess.run([java_home() / "bin/keytool", *arguments, *store], cwd=bundle, check=True)


@pytest.fixture
def bundle(tmp_path):
    write_jar(
        tmp_path / "jars/upload.jar",
        compile_classes((HERE / "Partner.java").read_text()),
        "Main-Class: Partner\n",
    )
    (agent,) = (maven.build(HERE / "jacoco") / "lib").iterdir()
    shutil.copy(agent, tmp_path / "jars/agent.jar")
    (tmp_path / "certs").mkdir()
    keytool(tmp_path, "-genkeypair", "-keyalg", "EC", "-dname", "CN=ledger")
    return tmp_path


def test_the_recipe_cold_and_warm(module_site, bundle):
    site = module_site
    site.airflow.api.connections["partner"] = {"password": PASSWORD}
    expected = directly(["java", "-javaagent:jars/agent.jar", *STORES, "-jar", "jars/upload.jar"], bundle)
    assert (expected.code, expected.stdout[0]) == (0, "instrumented true")
    assert expected.stdout[1].startswith("CN=ledger ")

    for start in ("cold", "warm"):
        task = start_recipe(site, bundle, "An agent and a keystore", run_id=start, warm_pods=1)
        assert in_a_pod(task) == expected, task.describe()
        assert start_record(task)["start"] == start
        assert PASSWORD not in task.text()
        site.wait_until_warm(1)


def test_with_constant_flags_the_jvm_that_booted_ahead_has_both(module_site, bundle):
    flags = ["-javaagent:jars/agent.jar", *STORES]
    expected = directly(["java", *flags, "-jar", "jars/upload.jar"], bundle)
    job = spelled(jar="jars/upload.jar", files=["jars/agent.jar", "certs"], jvm_args=flags, warm_pods=1)
    for start in ("cold", "warm"):
        task = module_site.start_job(bundle, job)
        assert in_a_pod(task) == expected, task.describe()
        assert (task.state, start_record(task)["start"]) == ("success", start)
        module_site.wait_until_warm(1)


def test_the_recipe_for_a_private_ca(site, bundle):
    (bundle / "jvmpods.yaml").write_text(block("A private CA", "yaml", page="recipes"))
    keytool(bundle, "-exportcert", "-rfc", "-file", "certs/ca.crt")
    image = site.cluster.node.build_image({"/__cacert_entrypoint.sh": IMPORTS_CERTIFICATES})
    site.airflow.api.connections["partner"] = {"password": PASSWORD}
    key = {
        "javax.net.ssl.keyStore": "/certificates/partner.p12",
        "javax.net.ssl.keyStorePassword": "{{ conn.partner.password }}",
    }
    task = site.start_job(bundle, spelled(image=image, jar="jars/upload.jar", properties=key))
    code, stdout, _ = in_a_pod(task)
    assert (code, stdout[-1].split()[0]) == (0, "CN=ledger"), task.describe()
