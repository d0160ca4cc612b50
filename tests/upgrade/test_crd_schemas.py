"""Today's CRDs accept, and leave as it is, every object that an earlier release's accepted."""

import pytest
import yaml

from devenv import old_releases
from devenv.tools import ROOT


def narrowings(old, new, path=""):
    """Yield each difference that is not known to be harmless."""
    for key in sorted((old.keys() | new.keys()) - {"description"}):
        before, after = old.get(key), new.get(key)
        if before == after:
            continue
        if key == "properties" and before and after:
            for name, schema in before.items():
                if name in after:
                    yield from narrowings(schema, after[name], f"{path}.{name}")
                else:
                    yield f"{path}.{name}: removed"
            # The API server would add it to the objects of an old operator, which refuses unknown fields.
            added = (name for name in after if name not in before and "default" in after[name])
            yield from (f"{path}.{name}: new, with a default" for name in added)
        elif key in ("items", "additionalProperties") and before and after:
            yield from narrowings(before, after, f"{path}[]")
        elif not is_wider(key, before, after):
            yield f"{path}: {key}"


def is_wider(key, before, after):
    if key == "required":
        return set(after or ()) <= set(before or ())
    if key == "enum":
        return after is None or (before is not None and set(before) <= set(after))
    return key in ("minLength", "minItems") and after is None


@pytest.mark.parametrize("name", ["jvmtasks", "jvmpools"])
@pytest.mark.parametrize("commit", [old_releases.FIRST, old_releases.PREVIOUS])
def test_the_schemas_have_only_grown(name, commit):
    old = yaml.safe_load(old_releases.read(commit, f"crds/{name}.yaml"))["spec"]
    new = yaml.safe_load((ROOT / f"crds/{name}.yaml").read_text())["spec"]
    (before,), (after,) = old.pop("versions"), new.pop("versions")
    assert old == new
    for key in ("name", "served", "storage", "subresources"):
        assert before[key] == after[key]
    assert list(narrowings(before["schema"]["openAPIV3Schema"], after["schema"]["openAPIV3Schema"])) == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"properties": {"other": {}}}, ".kind: removed"),
        (
            {"properties": {"kind": {"enum": ["A", "B"]}, "on": {"default": False}}},
            ".on: new, with a default",
        ),
        ({"required": ["kind"]}, ": required"),
        ({"properties": {"kind": {"enum": ["A"]}}}, ".kind: enum"),
        ({"properties": {"kind": {"enum": ["A", "B"], "minLength": 2}}}, ".kind: minLength"),
        ({"x-kubernetes-validations": [{"rule": "false"}]}, ": x-kubernetes-validations"),
    ],
)
def test_the_comparison_sees_a_narrower_schema(change, expected):
    schema = {"properties": {"kind": {"enum": ["A", "B"]}}}
    assert list(narrowings(schema, schema | change)) == [expected]
