"""An upgrade with --reuse-values has none of the defaults that were added since its release."""

import shutil

import yaml

from devenv.release import CHART
from devenv.tools import ROOT
from jvmpods_api.policy.model import Policy
from jvmpods_operator.settings import TokenSettings
from tests.chart.rendering import NAMESPACE, render, settings_of


def test_the_values_of_the_first_release_still_render(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(ROOT / "tests/data/values-c930877.yaml", chart / "values.yaml")
    assert "sidecarTokens" not in yaml.safe_load((chart / "values.yaml").read_text())
    values = {"policy": {"hostAccess": True, "privileged": True}, "taskNamespaces": {"team": None}}
    settings = settings_of(render(values, chart=chart))
    stored = Policy(claims=["*"], host_access=True, privileged=True)
    assert settings.namespaces == {NAMESPACE: stored, "team": Policy()}
    assert settings.sidecar_tokens == TokenSettings()
    assert (Policy().images, Policy().max_resources) == (["*"], {})
