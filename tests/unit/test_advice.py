"""The verdict and the advice fit the cause. Unlike test_diagnosis.py, this has inputs written for it."""

import pytest

from devenv.views import NOW, RECIPE, SPEC, ended, link, pod_state, warning
from jvmpods_api.models import TaskSpec
from jvmpods_api.reasons import Reason
from jvmpods_operator.diagnosis.end import diagnose_end
from jvmpods_operator.diagnosis.start import diagnose_start

THROWN = 'Exception in thread "main" java.lang.'
NO_VM = "\nError: Could not create the Java Virtual Machine.\nError: A fatal exception has occurred."
NO_MAIN = "Error: Could not find or load main class "
TOO_NEW = "UnsupportedClassVersionError: Main has been compiled by a more recent version"
NO_SECRET = 'MountVolume.SetUp failed for volume "v" : secret "s" not found'


def diagnose(found, recipe=RECIPE):
    return diagnose_start(found, recipe, NOW)


@pytest.mark.parametrize(
    ("code", "output", "cure"),
    [
        (127, "env: 'java': No such file or directory", "`java_executable`"),
        (126, "entrypoint: 12: java: Permission denied", "`java_executable`"),
        (127, "/entry.sh: line 3: exec: java: not found", "`java_executable`"),
        (127, "env: '/entry.sh': No such file or directory", "`entrypoint`"),
        (126, "env: 'java': Argument list too long", "`files`"),
        (1, f"Unrecognized option: --x{NO_VM}", "`jvm_args`"),
        (1, "Error occurred during initialization of VM\nToo small maximum heap", "`jvm_args`"),
        (
            1,
            "Error occurred during initialization of VM\nCould not find agent library instrument",
            "`warm_preload`",
        ),
        (1, f"{NO_MAIN}Xmx1g", "`jvm_args`"),
        (1, f"{NO_MAIN}Main\nCaused by: java.lang.ClassNotFoundException: Main", "`main_class`"),
        (1, f"{NO_MAIN}Main\nCaused by: java.lang.NoClassDefFoundError: Base", "missing JAR"),
        (1, "Error: Main method not found in class Main, please define the main method as:", "`main_class`"),
        (
            1,
            f"Error: LinkageError occurred while loading main class Main\n\tjava.lang.{TOO_NEW}",
            "newer Java",
        ),
        (1, f"{THROWN}{TOO_NEW}", "newer Java"),
    ],
)
def test_a_jvm_that_cannot_start_is_fatal(code, output, cure):
    recipe = RECIPE.model_copy(update={"entrypoint": ["/entry.sh"], "jvm_args": ["Xmx1g"]})
    diagnosis = diagnose(pod_state(link("exited", code=code, detail=output)), recipe)
    assert diagnosis.reason is Reason.JVM_FAILED_TO_START
    assert cure in diagnosis.message


@pytest.mark.parametrize(
    ("code", "output", "words"),
    [
        (
            1,
            f"log\n{THROWN}IllegalStateException: no database\n\tat Main",
            "main threw",
        ),
        (1, f"{THROWN}ClassNotFoundException: org.h2.Driver", "main threw"),
        (1, f"{THROWN}NoClassDefFoundError: org/h2/Driver", "missing JAR"),
        (1, f"{THROWN}NoClassDefFoundError: Could not initialize class Pool", "Check what Main does"),
        (1, f"Unrecognized option: --x{NO_VM}\n{THROWN}Error: my child failed", "main threw"),
        (1, "Unrecognized option: --comm", "Check what Main does"),
        (1, f"{NO_MAIN}MainOfAChild", "Check what Main does"),
        (1, "WARN optional: ClassNotFoundException, UnsupportedClassVersionError", "Check what Main does"),
        (3, "env: production, file not found", "code 3"),
        (0, "", "printed nothing"),
    ],
)
def test_a_main_that_gives_up_is_retried_whatever_it_prints(code, output, words):
    diagnosis = diagnose(pod_state(link("exited", code=code, detail=output)))
    assert diagnosis.reason is Reason.JVM_EXITED
    assert words in diagnosis.message


def unscheduled(message, reason="Unschedulable", **spec):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    return pod_state(spec=spec, status={"conditions": [condition]})


def waiting(container, reason, message=""):
    state = {"waiting": {"reason": reason, "message": message}}
    return pod_state(status={"containerStatuses": [{"name": container, "state": state}]})


def failed(reason, message):
    spec = {"nodeName": "node", "activeDeadlineSeconds": 20}
    return pod_state(spec=spec, status={"phase": "Failed", "reason": reason, "message": message})


@pytest.mark.parametrize(
    ("found", "said", "unsaid"),
    [
        (
            unscheduled("blocked", "SchedulingGated", schedulingGates=[{"name": "kueue"}]),
            "gates kueue",
            "node",
        ),
        (unscheduled("0/1 nodes are available: 1 Insufficient cpu."), "`resources`", "toleration"),
        (unscheduled("1 node(s) had untolerated taint {gpu: }"), "toleration", "`resources`"),
        (unscheduled("1 node(s) didn't match Pod's node affinity/selector"), "node selector", "`resources`"),
        (unscheduled("pod has unbound immediate PersistentVolumeClaims"), "claims are bound", "Add a node"),
        (waiting("proxy", "InvalidImageName"), "its image in `pod_template`", "`image`"),
        (waiting("jvmpods-shell", "InvalidImageName"), "chart value image", "`image`"),
        (waiting("sidecar", "CreateContainerConfigError", "runAsNonRoot"), "chart value", "`pod_template`"),
        (
            pod_state(status=ended("task", reason="StartError", message="error mounting")),
            "that mount",
            "shell",
        ),
        (
            pod_state(None, warning("FailedMount", 'volume "jvmpods-trust" : configmap "c" not found')),
            "operator",
            "Create it",
        ),
        (failed("DeadlineExceeded", "Pod was active too long"), "activeDeadlineSeconds of 20", "lost"),
        (failed("Evicted", 'Usage of EmptyDir volume "v" exceeds the limit'), "sizeLimit", "reclaimed"),
    ],
)
def test_advice_before_the_task(found, said, unsaid):
    message = diagnose(found).message
    assert said in message
    assert unsaid not in message


def test_a_passed_deadline_gets_no_new_pod():
    assert diagnose(failed("DeadlineExceeded", "too long")).reason is Reason.LAUNCH_TIMEOUT


@pytest.mark.parametrize(
    ("found", "said"),
    [
        (failed("DeadlineExceeded", "Pod was active too long"), "Raise or remove"),
        (
            failed("Evicted", "Pod ephemeral local storage usage exceeds the total limit"),
            "Raise ephemeral-storage",
        ),
        (failed("Evicted", "The node was low on resource: memory."), "memory request"),
        (failed("Preempting", "Preempted in order to admit critical pod"), "priorityClassName"),
        (pod_state(gone=True), "who or what deleted it"),
        (failed("Terminated", "Pod was terminated in response to imminent node shutdown."), "reclaimed"),
    ],
)
def test_advice_while_the_task_runs(found, said):
    message = diagnose_end(found, TaskSpec.model_validate(SPEC), worker_gone=False).message
    assert said in message
    assert ("reclaimed" in message) == (said == "reclaimed")


@pytest.mark.parametrize(
    ("event", "condition", "reason"),
    [
        (warning("FailedMount", NO_SECRET, 15), "PodScheduled", Reason.MISSING_REFERENCE),
        (warning("FailedMount", NO_SECRET, 15), "PodReadyToStartContainers", Reason.POD_STARTING),
        (warning("FailedCreatePodSandBox"), "PodScheduled", Reason.CONTAINER_WAITING),
        (warning("FailedCreatePodSandBox"), "PodReadyToStartContainers", Reason.POD_STARTING),
        (warning("NodeNotReady"), "PodScheduled", Reason.POD_LOST),
        (warning("NodeNotReady"), "Ready", Reason.POD_STARTING),
        (
            warning("FailedScheduling", 'persistentvolumeclaim "c" not found'),
            "PodScheduled",
            Reason.POD_STARTING,
        ),
    ],
)
def test_an_event_counts_only_until_the_pod_shows_that_it_has_passed(event, condition, reason):
    found = pod_state(None, event, status={"conditions": [{"type": condition, "status": "True"}]})
    assert diagnose(found).reason is reason
