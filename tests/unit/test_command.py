"""From recipe, facts, a job's input and an archive to a JVM's arguments and variables."""

import pytest

from jvmpods_link.sidecar.command import SCRIPT_MARK as MARK
from jvmpods_link.sidecar.command import Facts, JobInput, Recipe, build_command, can_boot_ahead

SDK = Recipe([], "java", "/a.jar", ["-ea"], "app.Main", job=False, preload_millis=0, run_dir="/run")
JOB = SDK._replace(job=True)
JAR = JOB._replace(main_class=None)
FACTS = Facts({"PATH": "/jdk/bin"}, {"java": "/jdk/bin/java"}, None, {})
BOOT, SHARE = "-Xbootclasspath/a:/run/boot.jar", "-XX:MaxRAMPercentage=70.0"
START = "/jdk/bin/java"
GIVEN = JobInput(["x"], ["a=b"])


@pytest.mark.parametrize(
    ("recipe", "job", "archive", "expected"),
    [
        (SDK, None, [], f"{START} -classpath /a.jar -ea app.Main"),
        (
            SDK._replace(preload_millis=5),
            None,
            [],
            f"{START} -classpath /a.jar -ea -agentlib:instrument=/run/preload.jar=5,/run app.Main",
        ),
        (JOB, None, [], f"{START} -classpath /a.jar -ea {BOOT} dev.jvmpods.Job /run cold app.Main"),
        (JAR, None, [BOOT], f"{START} {BOOT} -classpath /a.jar -ea dev.jvmpods.Job /run cold -jar"),
        (JOB, GIVEN, [], f"{START} -classpath /a.jar -ea -Da=b app.Main x"),
        (JAR, GIVEN, [], f"{START} -ea -Da=b -jar /a.jar x"),
        (JAR._replace(wrapper=["/init", "-v"]), GIVEN, [], f"/init -v java {MARK} -ea -Da=b -jar /a.jar x"),
        (
            JAR._replace(wrapper=["/init"]),
            JobInput(env={"PATH": "/x"}),
            [],
            f"/init {START} {MARK} -ea -jar /a.jar",
        ),
    ],
)
def test_the_arguments(recipe, job, archive, expected):
    assert build_command(recipe, FACTS, job, archive).argv == expected.split()


@pytest.mark.parametrize("whose", ["the pod's", "the job's"])
@pytest.mark.parametrize(
    ("variable", "heap"),
    [
        ({}, ["-Xmx70m"]),
        ({"JAVA_TOOL_OPTIONS": "-Da=-Xmx1g '-Db=c -Xmx1g'"}, ["-Xmx70m"]),
        ({"JAVA_TOOL_OPTIONS": "-Da=/b -Xmx1g"}, []),
        ({"JAVA_TOOL_OPTIONS": '"-Xmx1g"'}, []),
        ({"JAVA_TOOL_OPTIONS": "-Xms800m -Xmx800m"}, []),
        ({"JDK_JAVA_OPTIONS": "-XX:MaxRAMPercentage=50"}, []),
        ({"_JAVA_OPTIONS": "-XX:MaxHeapSize=1g"}, []),
        ({"JAVA_TOOL_OPTIONS": "-Xms90m"}, [SHARE]),
        ({"JDK_JAVA_OPTIONS": "@options"}, []),
    ],
    ids=str,
)
def test_the_default_heap_yields_to_the_variables(whose, variable, heap):
    own = {"JVMPODS_DEFAULT_HEAP": "-Xmx70m", **(variable if whose == "the pod's" else {})}
    job = JobInput(env=variable if whose == "the job's" else {})
    command = build_command(JAR._replace(jvm_args=["-Xmx70m"]), Facts(own, {}, None, {}), job)
    assert command.argv == ["java", *heap, "-jar", "/a.jar"]
    assert "JVMPODS_DEFAULT_HEAP" not in command.env


@pytest.mark.parametrize(
    ("name", "ours"), [("direct", False), ("nested", False), ("comment", True), ("loop", True)]
)
def test_a_flag_in_a_file_of_options_counts_as_the_users(name, ours):
    files = {"direct": "-ea\r\n-XX:AOTCache=a\r\n", "comment": "# -XX:AOTCache=a\n-ea", "loop": "@loop"}
    files |= {"nested": "-XX:Flags=flags", "flags": "AOTCache=a"}
    job = JobInput(env={"JDK_JAVA_OPTIONS": f"@{name}"})
    argv = build_command(JAR, FACTS._replace(option_files=files, takes_agents=True), job).argv
    assert ("-agentlib:instrument=/run/preload.jar=0,/run" in argv) == ours


@pytest.mark.parametrize(
    ("limited", "options", "heap"), [(True, "-ea", [SHARE]), (True, "-Xmx9m", []), (False, "-ea", [])]
)
def test_a_job_that_replaces_the_pods_choice_of_a_heap_gets_the_default(limited, options, heap):
    facts = Facts({"JAVA_TOOL_OPTIONS": "-Xmx100m"}, {}, None, {})
    recipe, job = JAR._replace(memory_limited=limited), JobInput(env={"JAVA_TOOL_OPTIONS": options})
    assert build_command(recipe, facts, job).argv == ["java", *heap, "-ea", "-jar", "/a.jar"]


def test_the_default_share_is_spelt_as_java_8_needs_it():
    facts = Facts({"JVMPODS_DEFAULT_HEAP": "-XX:MaxRAMPercentage=70"}, {}, None, {})
    assert build_command(JAR._replace(jvm_args=["-XX:MaxRAMPercentage=70"]), facts, GIVEN).argv[1] == SHARE


def test_the_users_own_heap_in_jvm_args_is_never_dropped():
    job = JobInput(env={"JAVA_TOOL_OPTIONS": "-Xmx1g"})
    assert "-Xmx70m" in build_command(JAR._replace(jvm_args=["-Xmx70m"]), FACTS, job).argv


@pytest.mark.parametrize(
    ("own", "given", "expected"),
    [
        ({"HOME": "/"}, {}, {"HOME": "/tmp", "TZ": "UTC", "LANG": "C.UTF-8"}),
        ({"HOME": "/h", "TZ": "", "LC_ALL": "C"}, {}, {"HOME": "/h", "TZ": "", "LC_ALL": "C"}),
        ({"TZ": "CET"}, {"HOME": "/", "TZ": "EET", "LANG": "de"}, {"HOME": "/", "TZ": "EET", "LANG": "de"}),
    ],
)
def test_what_nobody_sets_has_a_default(own, given, expected):
    assert build_command(JAR, FACTS._replace(environment=own), JobInput(env=given)).env == expected


@pytest.mark.parametrize(
    ("flag", "ahead"),
    [("-Xshare:off", True), ("-XX:SharedArchiveFile=/a", False), ("-XX:AOTCache=/a", False), ("@own", False)],
)
def test_a_job_with_an_archive_of_its_own_boots_only_with_its_task(flag, ahead):
    facts = FACTS._replace(option_files={"own": "-XX:ArchiveClassesAtExit=/a"})
    assert can_boot_ahead(JOB._replace(jvm_args=[flag]), facts) == ahead
    assert can_boot_ahead(SDK._replace(jvm_args=[flag]), facts)
