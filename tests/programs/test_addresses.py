"""Tasks whose JARs are at an address: on an HTTP server with a password, and on moto's S3 server."""

import hashlib
import json
import os
import socket
import sys

import pytest

from devenv.jar_server import JarServer, serving
from devenv.java import compile_classes, write_jar
from devenv.processes import Process, free_port
from devenv.site import start_record
from devenv.waiting import wait_for
from tests.programs.outcome import directly, in_a_pod, spelled

PASSWORD, SIGNATURE = "pässword of the repository", "sig=5ec2e7-signature"
# Without it, AWS's library may look for credentials at the metadata address of a cloud.
ONLY_LOOPBACK = {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "127.0.0.1"}


def release(folder, version):
    source = f"""class Main {{ public static void main(String[] args) {{
      System.out.println("version {version} " + String.join(" ", args));
      System.out.println(new java.io.File(System.getProperty("java.class.path")).getName());
    }} }}"""
    return write_jar(folder / "built/app.jar", compile_classes(source), "Main-Class: Main\n").read_bytes()


def run_on(worker, site, folder, **arguments):
    """Each worker has a cache of its own."""
    (home := folder / worker).mkdir(exist_ok=True)
    env = {**ONLY_LOOPBACK, "TMPDIR": str(home)}
    return site.start_job(folder, spelled(**arguments), worker_env=env, retries_left=True).wait()


@pytest.fixture
def repository(supervised):
    with serving(JarServer()) as server:
        server.require_login("ci", PASSWORD)
        supervised.api.connections["repository"] = {"conn_type": "http", "login": "ci", "password": PASSWORD}
        yield server


def test_a_jar_from_a_server_with_a_password_runs_as_it_does_directly(site, repository, tmp_path):
    address = repository.publish("/app.jar", release(tmp_path, 1), cuts=[100])
    task = run_on("one", site, tmp_path, jar=f"{address}?{SIGNATURE}", jar_conn_id="repository", args=["a"])
    assert in_a_pod(task) == directly(["java", "-jar", "built/app.jar", "a"], tmp_path)
    assert "broke off. Trying again" in task.text()
    told = json.dumps(task.records(), ensure_ascii=False)
    assert (PASSWORD in told, SIGNATURE in told) == (False, False)


@pytest.mark.slow
def test_workers_share_a_pool_and_notice_a_new_version(new_site, repository, tmp_path):
    site, address = new_site(), repository.publish("/app.jar", release(tmp_path, 1))
    write_jar(tmp_path / "local.jar", {})
    job = {"main_class": "Main", "jar_conn_id": "repository", "warm_pods": 1}
    seen = []
    for worker, version in (("one", 1), ("one", 1), ("two", 1), ("one", 2)):
        repository.publish("/app.jar", release(tmp_path, version))
        classpath = [f"{address}?{SIGNATURE}{len(seen)}", "local.jar"]
        task = run_on(worker, site, tmp_path, classpath=classpath, **job)
        seen.append((in_a_pod(task).stdout[0].strip(), start_record(task)["start"], repository.downloads))
        site.wait_until_warm(1)
    assert seen == [
        ("version 1", "cold", 1),
        ("version 1", "warm", 1),
        ("version 1", "warm", 2),
        ("version 2", "cold", 3),
    ]
    objects = json.dumps([site.release.pools(), site.release.task_pods()], ensure_ascii=False)
    assert [word for word in (PASSWORD, SIGNATURE, address) if word in objects] == []


@pytest.mark.slow
def test_a_retry_on_another_worker_joins_the_job(site, repository, tmp_path):
    source = """class Main { public static void main(String[] args) throws Exception {
      System.out.println("begun");
      Thread.currentThread().join();
    } }"""
    jar = write_jar(tmp_path / "built/app.jar", compile_classes(source), "Main-Class: Main\n")
    address = repository.publish("/app.jar", jar.read_bytes())

    def start(number):
        (home := tmp_path / f"worker-{number}").mkdir()
        job = spelled(jar=f"{address}?{SIGNATURE}{number}", jar_conn_id="repository")
        options = {"try_number": number, "retries_left": True, "max_tries": 2}
        return site.start_job(tmp_path, job, task_id="joined", worker_env={"TMPDIR": str(home)}, **options)

    first = start(1)
    first.wait_for_log("begun", 120)
    first.worker.close()
    second = start(2)
    second.wait_for_log("Joining the JVM of try 1", 120)
    second.mark("failed")
    second.wait()
    assert repository.downloads == 2


@pytest.mark.slow
def test_a_wrong_checksum_or_login_runs_nothing_and_is_not_retried(site, repository, tmp_path):
    address = repository.publish("/app.jar", release(tmp_path, 1))
    for words, arguments in {
        "The checksum of": {"jar": f"{address}#sha256={'0' * 64}", "jar_conn_id": "repository"},
        "AccessDenied": {"jar": address.replace("//", "//ci:wrong-password@")},
    }.items():
        task = run_on("one", site, tmp_path, **arguments)
        assert (task.state, words in task.text(), site.jvm_tasks_of(task)) == ("failed", True, [])
        assert "wrong-password" not in json.dumps(task.records())


@pytest.fixture
def bucket(supervised, tmp_path, monkeypatch):
    """The connection `artifacts` may read it, and `stranger` has a wrong key. Yields how to upload."""
    import boto3

    for name, value in ONLY_LOOPBACK.items():
        monkeypatch.setenv(name, value)
    port = free_port()
    where = {"endpoint_url": f"http://127.0.0.1:{port}", "region_name": "us-east-1"}

    def client(service, key="any", secret="any"):
        return boto3.client(service, aws_access_key_id=key, aws_secret_access_key=secret, **where)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    # After that many calls, moto checks each signature.
    env = {**os.environ, "INITIAL_NO_AUTH_ACTION_COUNT": "3"}
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with Process(command, log=tmp_path / "moto.log", env=env):
        wait_for(listens, "moto", 120)
        iam, allow = client("iam"), {"Effect": "Allow", "Action": "s3:*", "Resource": "*"}
        iam.create_user(UserName="ci")
        policy = json.dumps({"Version": "2012-10-17", "Statement": [allow]})
        iam.put_user_policy(UserName="ci", PolicyName="all", PolicyDocument=policy)
        key = iam.create_access_key(UserName="ci")["AccessKey"]
        for name, secret in (("artifacts", key["SecretAccessKey"]), ("stranger", "a-wrong-secret")):
            login = {"login": key["AccessKeyId"], "password": secret, "extra": json.dumps(where)}
            supervised.api.connections[name] = {"conn_type": "aws", **login}
        s3 = client("s3", key["AccessKeyId"], key["SecretAccessKey"])
        s3.create_bucket(Bucket="releases")
        yield lambda content: s3.put_object(Bucket="releases", Key="app.jar", Body=content)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_jar_from_s3_is_fetched_once_for_each_version(site, bucket, tmp_path):
    job = {"jar": "s3://releases/app.jar", "jar_conn_id": "artifacts"}
    for version, said in ((1, "Fetched"), (None, "This worker has"), (2, "Fetched")):
        if version:
            bucket(content := release(tmp_path, version))
        task = run_on("one", site, tmp_path, **job)
        assert in_a_pod(task) == directly(["java", "-jar", "built/app.jar"], tmp_path)
        assert f"{said} {job['jar']}#sha256={hashlib.sha256(content).hexdigest()}" in task.text()
    for words, wrong in {
        "Check the keys of the connection stranger": {"jar_conn_id": "stranger"},
        "There is no JAR at s3://releases/absent.jar": {"jar": "s3://releases/absent.jar"},
    }.items():
        task = run_on("one", site, tmp_path, **job | wrong)
        assert (task.state, words in task.text()) == ("failed", True), task.describe()
