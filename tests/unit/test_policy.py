"""What the operator lets a pod use. tests/cluster/test_pod_security.py has the Pod Security Standards."""

import functools
import json
import shlex

import pytest

from devenv.policies import HOME, TEAM, apparmor, recipe, settings, spec, task, volume
from jvmpods_api.pod.build import PodSettings, build_pod
from jvmpods_api.pod.merge import merge
from jvmpods_api.pod.template import MAX_NESTING, TemplateError, check_nesting, containers
from jvmpods_api.policy.pod_security import effective_context
from jvmpods_api.reasons import Reason
from jvmpods_link.protocol.constants import TOKEN_AUDIENCE
from jvmpods_operator.plan.policy import check_recipe
from jvmpods_operator.settings import Settings

ANYTHING = {
    **{key: ["*"] for key in ("service_accounts", "secrets", "claims", "volume_types")},
    "host_access": True,
    "privileged": True,
}
SECRET_SOURCES = [
    {"secret": {"secretName": "db"}},
    {"projected": {"sources": [{"secret": {"name": "db"}}]}},
    {"csi": {"driver": "d", "nodePublishSecretRef": {"name": "db"}}},
]
CLAIM = {"persistentVolumeClaim": {"claimName": "data"}}


def verdict(given, namespace=HOME, pods=None, **policy):
    diagnosis = check_recipe(given, namespace, settings(pods, **policy))
    return diagnosis and f"{diagnosis.reason}: {diagnosis.message}"


def jar_volume(source):
    return recipe(jarVolumes=[{"source": source, "workerPath": "/j"}])


def ephemeral(annotations=None, **claim):
    template = {"metadata": {"annotations": annotations or {}}, "spec": claim}
    return volume(ephemeral={"volumeClaimTemplate": template})


def nested(levels):
    return functools.reduce(lambda inner, _: {"a": inner}, range(levels), "leaf")


def test_our_own_parts_pass_the_narrowest_policy():
    given = recipe(imageHasShell=False, files={"/etc/a": "a"})
    narrowest = {"claims": [], "volume_types": [], "pod_security": "restricted"}
    assert verdict(given, pods=PodSettings(pull_secrets=["registry"], run_as_user=None), **narrowest) is None


@pytest.mark.parametrize(
    ("given", "field"),
    [
        *(
            (recipe(spec(**{key: "deployer"})), "serviceAccounts")
            for key in ("serviceAccountName", "serviceAccount")
        ),
        *((recipe(volume(**source)), "secrets") for source in SECRET_SOURCES),
        *((jar_volume({**source, "name": "jvmpods-trust"}), "secrets") for source in SECRET_SOURCES),
        (recipe(spec(imagePullSecrets=[{"name": "db"}])), "secrets"),
        (recipe(task(envFrom=[{"secretRef": {"name": "registry"}}])), "secrets"),
        (recipe(task(env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db"}}}])), "secrets"),
        (recipe(volume(**CLAIM)), "claims"),
        (jar_volume(CLAIM), "claims"),
        (recipe(ephemeral(dataSource={"name": "data"})), "claims"),
        (recipe(ephemeral(dataSourceRef={"name": "jars-a", "namespace": "other"})), "claims"),
        (recipe(ephemeral(volumeName="pv")), "claims"),
        (recipe(ephemeral(selector={"matchLabels": {"app": "postgres"}})), "claims"),
        (recipe(ephemeral(storageClassName="")), "claims"),
        (recipe(ephemeral({"trident.netapp.io/cloneFromPVC": "data"})), "claims"),
        (jar_volume({"nfs": {}}), "volumeTypes"),
        (jar_volume({"hostPath": {"path": "/"}}), "hostAccess"),
        (recipe(spec(hostNetwork=True)), "hostAccess"),
        (recipe(task(securityContext={"privileged": True})), "privileged"),
        (recipe(task(securityContext={"procMount": "Unmasked"})), "privileged"),
        (recipe(task(securityContext={"windowsOptions": {"hostProcess": True}})), "privileged"),
        (recipe(apparmor("task", "unconfined")), "privileged"),
        (recipe(spec(securityContext={"seccompProfile": {"type": "Unconfined"}})), "privileged"),
        (recipe(spec(securityContext={"sysctls": [{"name": "kernel.msgmax"}]})), "privileged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_value_that_allows_it(given, field):
    options = {"pods": PodSettings(pull_secrets=["registry"]), "claims": ["jars-*"]}
    assert f"policy.{field}=" in verdict(given, **options)
    assert f"taskNamespaces.team.{field}=" in verdict(given, TEAM, **options)
    assert verdict(given, **ANYTHING) is None


def pasted(message):
    """The values that Helm makes of a refusal's flags."""
    flags = shlex.split(message[message.index("--set-json") :])
    return {path: json.loads(value) for path, _, value in (flag.partition("=") for flag in flags[1::2])}


def test_a_refusal_has_all_values_at_once_and_keeps_what_the_lists_hold():
    secrets = task(envFrom=[{"secretRef": {"name": name}} for name in ("db", "it's[1]", "old-1")])
    given = recipe(merge(secrets, volume(**CLAIM), spec(serviceAccountName="etl", hostIPC=True)))
    values = pasted(verdict(given, TEAM, secrets=["old-*"]))
    assert values == {
        "taskNamespaces.team.serviceAccounts": ["default", "etl"],
        "taskNamespaces.team.secrets": ["old-*", "db", "it's[[]1]"],
        "taskNamespaces.team.claims": ["data"],
        "taskNamespaces.team.hostAccess": True,
    }
    assert verdict(given, TEAM, **{path.split(".")[2]: value for path, value in values.items()}) is None


def test_a_spark_driver_needs_a_namespace_that_asks_for_it():
    driver = recipe(sparkDriver=True)
    assert pasted(verdict(driver, TEAM)) == {"taskNamespaces.team.spark": True}
    assert verdict(driver, TEAM, spark=True) is None
    at_home = verdict(driver, HOME, spark=True)
    assert "never use Spark" in at_home
    assert "taskNamespaces.NAME.spark" in at_home
    with pytest.raises(ValueError, match="own namespace"):
        Settings(namespace=HOME, pod_name="p", pod_ip="", namespaces={HOME: {"spark": True}})


def test_sparks_accounts_pass_for_a_driver_only():
    ours, own = (spec(serviceAccountName=name) for name in ("jvmpods-spark", "lake"))
    assert "never use" in verdict(recipe(ours), TEAM, spark=True, **ANYTHING)
    driver = recipe(own, sparkDriver=True)
    assert pasted(verdict(driver, TEAM, spark=True)) == {"taskNamespaces.team.sparkServiceAccounts": ["lake"]}
    assert verdict(driver, TEAM, spark=True, spark_service_accounts=["lake"]) is None
    assert "service account lake" in verdict(recipe(own), TEAM, spark=True, spark_service_accounts=["lake"])


def test_under_restricted_a_refusal_names_that_value_too():
    root, host = recipe(task(securityContext={"runAsUser": 0})), recipe(spec(hostIPC=True))
    assert verdict(root) is None
    assert verdict(root, pod_security="restricted").endswith("""'policy.podSecurity="baseline"'""")
    assert verdict(host, pod_security="restricted").endswith(
        """policy.hostAccess=true --set-json 'policy.podSecurity="baseline"'"""
    )
    with pytest.raises(ValueError, match="allows neither"):
        settings(pod_security="restricted", privileged=True)


def test_a_user_namespace_relaxes_what_it_does_since_kubernetes_1_35():
    root, unmasked = (
        recipe(merge(spec(hostUsers=False), task(securityContext=context)))
        for context in ({"runAsUser": 0, "runAsNonRoot": False}, {"procMount": "Unmasked"})
    )
    assert (verdict(root, pod_security="restricted"), verdict(unmasked)) == (None, None)
    assert "procMount" in verdict(unmasked, pod_security="restricted")


@pytest.mark.parametrize(
    "given",
    [recipe(volume(**CLAIM)), jar_volume(CLAIM), recipe(ephemeral(dataSourceRef={"name": "data"}))],
    ids=["template", "jar_volumes", "copy"],
)
def test_a_claim_is_refused_by_default_and_passes_once_it_is_added(given):
    assert verdict(given).endswith("""--set-json 'policy.claims=["data"]'""")
    assert verdict(given, claims=["data"]) is None


def test_by_default_a_new_volume_and_any_image_config_map_label_and_placement_pass():
    placement = spec(
        nodeName="n", runtimeClassName="r", priorityClassName="p", tolerations=[{"operator": "Exists"}]
    )
    others = task(image="any", envFrom=[{"configMapRef": {"name": "any"}}])
    scratch = ephemeral(storageClassName="fast")
    assert verdict(recipe(merge(scratch, placement, others, {"metadata": {"labels": {"a": "b"}}}))) is None


@pytest.mark.parametrize(
    ("template", "words"),
    [
        (spec(serviceAccountName="jvmpods"), "operator's own service account"),
        (volume(secret={"secretName": "jvmpods-ca"}), "operator's own Secret"),
        (volume(projected={"sources": [{"serviceAccountToken": {"audience": TOKEN_AUDIENCE}}]}), "audience"),
        (spec(shareProcessNamespace=True), "sidecar's credentials"),
        (spec(hostPID=True), "sidecar's credentials"),
        (spec(ephemeralContainers=[{"name": "e"}]), "kubectl debug"),
        (spec(containers=[{"name": "sidecar"}]), "owns that name"),
        (spec(initContainers=[{"name": "jvmpods-shell"}]), "owns that name"),
        (spec(initContainers=[{"name": "task"}]), "a second container task"),
        (spec(volumes=[{"name": "jvmpods-trust", "emptyDir": {}}]), "owns the names"),
        (
            spec(
                initContainers=[{"name": "i", "volumeMounts": [{"name": "jvmpods-run", "mountPath": "/r"}]}]
            ),
            "belongs to jvmpods",
        ),
        (task(volumeDevices=[{"name": "jvmpods-jars-0"}]), "belongs to jvmpods"),
        (apparmor("sidecar", "unconfined"), "profiles of our containers"),
        (apparmor("jvmpods-shell", "localhost/mine"), "profiles of our containers"),
        (spec(securityContext={"appArmorProfile": {"type": "Unconfined"}}), "would inherit"),
        (spec(securityContext={"appArmorProfile": {"type": "Localhost"}}), "would inherit"),
        (spec(securityContext={"seLinuxOptions": {"type": "spc_t"}}), "would inherit"),
        (spec(securityContext={"runAsUser": 0}), "would inherit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_policy_lets_a_template_reach_the_operator_or_the_sidecar(template, words):
    assert words in verdict(recipe(template), pods=PodSettings(run_as_user=None), **ANYTHING)


def test_the_sidecar_keeps_its_context_and_shares_the_pods_groups():
    def sidecars_context(template):
        pod = build_pod(recipe(template), PodSettings(), {})
        return effective_context(pod, next(found for found in containers(pod) if found["name"] == "sidecar"))

    usual = sidecars_context({})
    weaker = {"runAsUser": 0, "runAsNonRoot": False, "seccompProfile": {"type": "Unconfined"}}
    assert sidecars_context(spec(securityContext=None)) == usual
    assert sidecars_context(spec(securityContext={**weaker, "fsGroup": 7})) == {**usual, "fsGroup": 7}


@pytest.mark.parametrize(
    "template",
    [
        spec(securityContext={"sysctls": ["kernel.msgmax"]}),
        task(securityContext={"capabilities": {"add": [["SYS_ADMIN"]]}}),
        task(ports="80"),
        task(volumeDevices=["jvmpods-run"]),
        volume(persistentVolumeClaim={}),
        apparmor("task", 1),
    ],
)
def test_a_field_of_the_wrong_shape_is_refused(template):
    assert verdict(recipe(template)).startswith(Reason.INVALID_SPEC)


def test_nesting_has_a_limit_that_no_depth_or_cycle_overflows():
    cycle = []
    cycle += [cycle] * 10
    check_nesting(nested(MAX_NESTING), "it")
    for value in (nested(MAX_NESTING + 1), nested(5000), cycle):
        with pytest.raises(TemplateError, match="it is nested more than 32 levels deep"):
            check_nesting(value, "it")
    assert "the template is nested" in verdict(recipe(template=nested(5000)))
    assert "JAR volume at /j is nested" in verdict(jar_volume(nested(5000)))
