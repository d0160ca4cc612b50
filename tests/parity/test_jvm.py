"""Which JVM runs, and with which arguments."""

from devenv.probe import steps
from devenv.site import QUICK_JVM
from tests.parity.comparison import SIDES, Pair

GC_LOG = "-Xlog:gc,gc+exit*:file=/jvmpods/run/gc:none:filecount=0"
AGENT = "-agentlib:instrument=/jvmpods/run/preload.jar=0,/jvmpods/run"


def test_jvm_args_arrive_as_typed(both):
    arguments = [
        "-Xmx96m",
        "-Dspaces= a  b ",
        "-Dquotes='a' \"b\" `c`",
        "-Dshell=a;b&c|d>e *",
        # Airflow itself would expand $HOME, on the worker.
        "-Ddollars=$(HOME) $$(HOME) $NOT_SET $$",
        "-Dlines=a\nb\\n",
        "-Dempty=",
    ]
    stock, pod = both.start([steps.report("jvm_args")], kwargs={"jvm_args": arguments}).results()

    assert stock.xcoms["jvm_args"] == [*QUICK_JVM, *arguments]
    assert pod.xcoms["jvm_args"] == [GC_LOG, *QUICK_JVM, *arguments, AGENT]


def test_two_queues_lead_to_java_17_and_21(both, coordinators, probe_on_volume):
    def worker(side):
        config = {
            "sdk.coordinators": {f"jdk{java}": coordinators.entry(side, java=java) for java in (17, 21)},
            "sdk.queue_to_coordinator": {"old": "jdk17", "new": "jdk21"},
        }
        return both.airflow.worker(bundle=probe_on_volume, config=config)

    workers = {side: worker(side) for side in SIDES}
    for queue, java in [("old", "17"), ("new", "21")]:
        task = {"script": [steps.report("java_version")], "queue": queue}
        for result in Pair(*(workers[side].start(**task, run_id=side) for side in SIDES)).results():
            # An image's patch release need not be the worker's.
            assert (result.state, result.xcoms["java_version"].split(".")[0]) == ("success", java)


def test_a_workers_variable_moves_to_env_and_output_from_before_the_task_arrives(both):
    env = {"JAVA_TOOL_OPTIONS": "-Dgreeting=hello"}
    stock, pod = both.start([steps.report("jvm_args")], env=env, pod_kwargs={"env": env}).results()

    assert stock.xcoms["jvm_args"] == ["-Dgreeting=hello", *QUICK_JVM]
    assert pod.xcoms["jvm_args"] == ["-Dgreeting=hello", GC_LOG, *QUICK_JVM, AGENT]
    assert pod.log == stock.log
    assert pod.lines("task.stderr") == [("error", "Picked up JAVA_TOOL_OPTIONS: -Dgreeting=hello")]


def test_the_pod_has_its_own_folders_and_time_zone(both):
    stock, pod = both.start([steps.report("properties"), steps.report("env")], env={"TZ": "CET"}).results()

    assert (stock.xcoms["env"]["TZ"], pod.xcoms["env"]["TZ"]) == ("CET", "UTC")
    assert pod.xcoms["properties"]["user.dir"] == pod.xcoms["env"]["HOME"] == "/tmp"


def test_a_heap_in_an_options_file_beats_the_default_for_a_memory_limit(both, tmp_path):
    """The coordinator cannot read this file, since the pod gets it from a volume."""
    (options := tmp_path / "options").write_text("-XX:MaxRAM=1600m -XX:MaxRAMPercentage=25")
    field = {"fieldPath": "metadata.annotations['options']"}
    template = {
        "metadata": {"annotations": {"options": options.read_text()}},
        "spec": {
            "volumes": [{"name": "jvm", "downwardAPI": {"items": [{"path": "options", "fieldRef": field}]}}],
            "containers": [{"name": "base", "volumeMounts": [{"name": "jvm", "mountPath": str(tmp_path)}]}],
        },
    }
    pod_kwargs = {"pod_template": template, "resources": {"limits": {"memory": "1Gi"}}}
    pair = both.start([steps.report("max_heap")], kwargs={"jvm_args": [f"@{options}"]}, pod_kwargs=pod_kwargs)

    assert [380 < result.xcoms["max_heap"] / 2**20 <= 400 for result in pair.results()] == [True, True]
