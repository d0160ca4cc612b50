"""Whether a pod may run. The operator can create any pod, so a JvmTask must not borrow that right."""

from __future__ import annotations

from jvmpods_api.models import JobKind, Json, PodRecipe
from jvmpods_api.pod.build import build_pod
from jvmpods_api.pod.template import TemplateError
from jvmpods_api.policy.refusal import refusal
from jvmpods_api.policy.violations import SHAPE_ERRORS, Home, violations
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_operator.settings import Settings


def check_recipe(recipe: PodRecipe, namespace: str, settings: Settings) -> Diagnosis | None:
    if not recipe.jars and recipe.job is not JobKind.COMMAND:
        return Diagnosis(Reason.INVALID_SPEC, "A recipe needs a JAR, unless its job is a Command.")
    try:
        pod = build_pod(recipe, settings.pods, {}, restricted=settings.namespaces[namespace].restricted)
    except TemplateError as error:
        return Diagnosis(Reason.INVALID_SPEC, f"The pod template is not valid: {error}.")
    except SHAPE_ERRORS as error:
        return _wrong_shape(error)
    return check_pod(pod, namespace, settings) or _check_sent(recipe, settings)


def check_pod(pod: Json, namespace: str, settings: Settings) -> Diagnosis | None:
    policy, at_home = settings.namespaces[namespace], namespace == settings.namespace
    home = Home(settings.service_account, settings.ca_secret) if at_home else None
    try:
        found = list(violations(pod, policy, settings.pods, home))
    except SHAPE_ERRORS as error:
        return _wrong_shape(error)
    if not found:
        return None
    return Diagnosis(Reason.POLICY_REFUSED, refusal(found, policy, namespace, at_home=at_home))


def _wrong_shape(error: Exception) -> Diagnosis:
    return Diagnosis(Reason.INVALID_SPEC, f"A field of the pod template has the wrong shape: {error!r}.")


def _check_sent(recipe: PodRecipe, settings: Settings) -> Diagnosis | None:
    if any(jar.sha256 is None for jar in recipe.sent_jars):
        return Diagnosis(Reason.INVALID_SPEC, "Each JAR needs either a volume or a sha256.")
    size, limit = recipe.sent_bytes, min(settings.max_bundle_size, settings.jar_cache_size)
    if size <= limit:
        return None
    what, how = ("JARs and files", " or `pod_template`") if recipe.trees else ("JARs", "")
    return Diagnosis(
        Reason.BUNDLE_TOO_LARGE,
        f"The {what} to send have {size:,} bytes, and the limit is {limit:,}. Put them on a volume with "
        f"`jar_volumes`{how}, or raise the chart's values jars.maxBundleSize and jars.cacheSize.",
    )
