"""The same JAR under plain `java`, in a cold pod and in a warm one."""

import functools
import json
import re
import signal
import subprocess
import time

import pytest

from devenv.java import compile_classes, write_jar
from devenv.release import WITH_ARCHIVES, temporary_release
from devenv.site import Site, start_record
from devenv.tools import java_home

AWKWARD = ["", "two\nlines", "@file", "*", "$(HOME) $$ 'a' \"b\"", "grün 日本 ÿ", "-Da=b", ""]
BOOT = {"user.timezone": "Asia/Tokyo", "user.country": "NZ"}
CASES = {
    "arguments": {"args": AWKWARD},
    "none": {},
    "exit": {"args": ["exit", "3"]},
    "exception": {"args": ["throw"]},
    "thread": {"args": ["thread"]},
    "hook": {"args": ["hook"]},
    "stdin": {"args": ["stdin"]},
    "xcom": {"args": ["xcom", '{"rows": [1, "ü"]}']},
    "properties": {"args": ["show", "a.b", "empty"], "properties": {"a.b": "c=d ü", "empty": ""}},
    "boot-properties": {"args": ["show", *AWKWARD[1:-1]], "properties": BOOT},
    "env": {"args": ["show", "a.b", "run", "HOME"], "env": {"a.b": "1\n2", "run": "x", "HOME": "/tmp/h"}},
    "empty-argument-in-a-new-jvm": {"args": AWKWARD, "env": {"A": "b"}},
    "path": {"args": ["show", "PATH"], "env": {"PATH": "/opt/tools"}},
    "interrupted-child": {"args": ["interrupt"]},
    "class-path": {"jar": "app/thin.jar", "args": ["class-path"]},
    "opens": {"jar": "opens.jar", "args": ["opens"]},
}
QUICK = ("arguments", "exception", "thread", "xcom", "properties", "boot-properties", "env")


@pytest.fixture(scope="module")
def release(cluster):
    with temporary_release(cluster, WITH_ARCHIVES) as installed:
        yield installed


@pytest.fixture
def site(release, supervised, probe_bundle):
    return Site(release, supervised, probe_bundle)


def under_java(jars, scratch, jar="mirror.jar", args=(), properties=None, env=None):
    # As a container runtime leaves them, even if the tests run in the background.
    restore = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    flags = [f"-D{name}={value}" for name, value in (properties or {}).items()]
    variables = {"LANG": "C.UTF-8", "TZ": "UTC", "XCOM": str(xcom := scratch / "return.json"), **(env or {})}
    command = [java_home() / "bin" / "java", *flags, "-jar", jars / jar, *args]
    done = subprocess.run(
        command,
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        preexec_fn=restore,
    )
    result = json.loads(xcom.read_bytes()) if xcom.exists() else None
    return done.returncode, done.stdout.splitlines(), done.stderr.splitlines(), result


def in_a_pod(task):
    task.wait()
    code = 0 if task.state == "success" else int(re.search(r"exited with code (\d+)", task.text())[1])
    return code, task.printed("task.stdout"), task.printed("task.stderr"), task.xcoms.get("return_value")


def spelled(case):
    given = {"jar": "mirror.jar", **CASES[case]}
    return ", ".join(f"{name}={value!r}" for name, value in given.items())


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(name, marks=() if name in ("class-path", "opens", "none", "path") else pytest.mark.slow)
        for name in CASES
    ],
)
def test_cold(job, jars, tmp_path, case):
    task = job(spelled(case))
    assert in_a_pod(task) == under_java(jars, tmp_path, **CASES[case]), task.describe()


@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in CASES]
)
def test_warm_from_one_pool_for_each_jar(site, job, jars, tmp_path, case):
    jar = CASES[case].get("jar", "mirror.jar")
    if not any(pool["spec"]["pod"]["jars"][0]["path"] == jar for pool in site.release.pools()):
        site.clear()
        job(f"jar={jar!r}", warm_pods=1).wait()
    site.wait_until_warm(1)
    task = job(spelled(case), warm_pods=1)

    assert in_a_pod(task) == under_java(jars, tmp_path, **CASES[case]), task.describe()
    assert (start_record(task)["start"], len(site.release.pools())) == ("warm", 1)


@pytest.mark.parametrize(("options", "mib"), [("-Xmx200m", 200), ("-Xms800m -Xmx800m", 800)])
def test_a_heap_in_env_beats_the_default_for_a_memory_limit(job, options, mib):
    given = f"env={{'JAVA_TOOL_OPTIONS': {options!r}}}, resources={{'limits': {{'memory': '1Gi'}}}}"
    task = job(f"jar='mirror.jar', args=['heap'], {given}").wait()
    assert int(task.events("task.stdout")[-1]) == pytest.approx(mib, rel=0.1), task.describe()
    assert f"Heap: -Xmx{mib}m (JAVA_TOOL_OPTIONS in the job's `env`)" in task.text()


def test_an_entrypoint_runs_once_and_with_the_jobs_env(job):
    entrypoint = ["sh", "-ec", 'mkdir "/tmp/${STORE?}"; echo made; exec "$@"', "script"]
    task = job(f"jar='mirror.jar', entrypoint={entrypoint}, env={{'STORE': 'trust'}}").wait()
    assert (task.state, task.events("task.stdout")[:2]) == ("success", ["made", "initialised"]), (
        task.describe()
    )


def test_an_entrypoint_that_the_image_lacks_fails_the_launch(job):
    text = job("jar='mirror.jar', entrypoint=['/absent.sh']").wait().text()
    assert "JvmFailedToStart" in text
    assert "Correct `entrypoint`" in text


def test_a_warm_jvm_runs_none_of_the_jobs_code_before_it_has_a_task(site, job, jars):
    source = """class Eager {
      static final long INITIALISED = System.currentTimeMillis();
      public static void main(String[] args) {
        System.out.println(INITIALISED);
        System.out.println(Other.INITIALISED);
      }
    }
    class Other { static final long INITIALISED = System.currentTimeMillis(); }"""
    write_jar(jars / "eager.jar", compile_classes(source), "Main-Class: Eager\n")
    site.clear()
    job("jar='eager.jar'", warm_pods=1).wait()
    site.wait_until_warm(1)
    ready = int(time.time() * 1000)
    task = job("jar='eager.jar'", warm_pods=1).wait()

    assert start_record(task)["start"] == "warm"
    assert [int(line) >= ready for line in task.events("task.stdout")] == [True, True]
