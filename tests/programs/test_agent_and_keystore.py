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
from tests.programs.outcome import directly, in_a_pod
from tests.programs.recipes import start_recipe

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

HERE = Path(__file__).parent
VALUES = WITH_ARCHIVES
PASSWORD = "opens-the-store"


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
    keytool = [java_home() / "bin/keytool", "-genkeypair", "-keyalg", "EC", "-dname", "CN=ledger"]
    subprocess.run(
        [*keytool, "-keystore", tmp_path / "certs/partner.p12", "-storepass", PASSWORD], check=True
    )
    return tmp_path


def test_the_recipe_cold_and_warm(module_site, bundle):
    site = module_site
    site.airflow.api.connections["partner"] = {"password": PASSWORD}
    stores = [
        f"-Djavax.net.ssl.{store}{setting}"
        for store in ("keyStore", "trustStore")
        for setting in ("=certs/partner.p12", f"Password={PASSWORD}")
    ]
    expected = directly(["java", "-javaagent:jars/agent.jar", *stores, "-jar", "jars/upload.jar"], bundle)
    assert (expected.code, expected.stdout[0]) == (0, "instrumented true")
    assert expected.stdout[1].startswith("CN=ledger ")

    for start in ("cold", "warm"):
        task = start_recipe(site, bundle, "An agent and a keystore", run_id=start, warm_pods=1)
        assert in_a_pod(task) == expected, task.describe()
        assert start_record(task)["start"] == start
        assert PASSWORD not in task.text()
        site.wait_until_warm(1)
