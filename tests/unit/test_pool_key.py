"""A recipe's key, which names its pool and labels its pods."""

import json

import pytest

from devenv.tools import ROOT
from jvmpods_api.models import PodRecipe

STORED = json.loads((ROOT / "tests/data/v1alpha1/pool.json").read_text(encoding="utf-8"))["spec"]["pod"]
(SENT,) = STORED["jars"]
ON_VOLUME = {"path": "sales.jar", "fingerprint": SENT["fingerprint"], "size": SENT["size"], "volume": 0}


def recipe(*jars, **fields):
    return PodRecipe.model_validate({**STORED, "jars": list(jars), **fields})


def test_the_keys_that_are_stored_do_not_change():
    assert (recipe(SENT).key, recipe(ON_VOLUME).key) == ("644d8617c4cec6db6527", "6dae4aa03fb4359c5089")


@pytest.mark.parametrize("others", [[], [ON_VOLUME]], ids=["alone", "beside a volume"])
def test_other_bytes_of_a_sent_jar_make_another_key(others):
    first, second = recipe(*others, SENT), recipe(*others, {**SENT, "sha256": "f" * 64})
    assert first.key != second.key


def test_a_new_field_changes_the_key_only_when_it_is_used():
    assert recipe(SENT, entrypoint=[]).key == recipe(SENT).key != recipe(SENT, entrypoint=["/init"]).key
