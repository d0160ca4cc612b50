"""The chart's value `policy`, and each entry of `taskNamespaces`."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BeforeValidator, field_validator, model_validator

from jvmpods_api.kube.quantity import parse_quantity
from jvmpods_api.models import SpecModel


def _quantity(value: object) -> str:
    parse_quantity(str(value))
    return str(value)


Quantity = Annotated[str, BeforeValidator(_quantity)]


class Policy(SpecModel):
    """What the pods of one namespace may use. Names are globs."""

    images: list[str] = ["*"]
    max_resources: dict[str, Quantity] = {}
    """The most that one pod may ask for, with all its containers."""
    service_accounts: list[str] = ["default"]
    secrets: list[str] = []
    claims: list[str] = []
    volume_types: list[str] = [
        "configMap",
        "downwardAPI",
        "emptyDir",
        "ephemeral",
        "image",
        "persistentVolumeClaim",
        "projected",
        "secret",
    ]
    pod_security: Literal["baseline", "restricted"] = "baseline"
    host_access: bool = False
    """With `privileged`, the exceptions to `baseline`."""
    privileged: bool = False
    spark: bool = False
    """Whether a task may be Spark's driver, whose executors pass by this policy."""
    spark_service_accounts: list[str] = []
    """Further accounts to which the chart gives a driver's rights. These are no globs."""

    @field_validator("max_resources", mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        """Null is how Helm's users remove a key."""
        return (
            {key: value for key, value in given.items() if value is not None}
            if isinstance(given, dict)
            else given
        )

    @property
    def restricted(self) -> bool:
        return self.pod_security == "restricted"

    @model_validator(mode="after")
    def _restricted_has_no_exceptions(self) -> Policy:
        if self.restricted and (self.host_access or self.privileged):
            raise ValueError("podSecurity: restricted allows neither hostAccess nor privileged")
        return self
