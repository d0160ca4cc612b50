"""The operator's settings. The chart passes them as `JVMPODS_*` variables, with JSON for the nested ones."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from cryptography import x509
from pydantic import BeforeValidator, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from jvmpods_api.kube.quantity import parse_quantity
from jvmpods_api.models import SpecModel
from jvmpods_api.pod.build import PodSettings
from jvmpods_api.policy.model import Policy

Bytes = Annotated[int, BeforeValidator(lambda value: int(parse_quantity(str(value))))]


class TokenSettings(SpecModel):
    """How to check a sidecar's token when the API server does not publish the key that signed it."""

    keys_url: str = ""
    """Of a JSON Web Key Set, in place of the one that discovery finds."""
    proxy: str = ""
    ca: str = ""
    """PEM certificates to trust besides the system's."""
    token_review: bool = False
    """Ask the API server about each token, and fetch no keys."""

    @field_validator("ca")
    @classmethod
    def _holds_certificates(cls, ca: str) -> str:
        if ca:
            x509.load_pem_x509_certificates(ca.encode())
        return ca


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="JVMPODS_")

    name: str = "jvmpods"
    """Of the Lease, and the stem of the Secret `<name>-ca`."""
    namespace: str
    pod_name: str
    pod_ip: str
    service_account: str = "jvmpods"
    relay_port: int = 8443
    metrics_port: int = 8080
    namespaces: dict[str, Policy]
    """Where tasks run."""
    pods: PodSettings = PodSettings()
    sidecar_tokens: TokenSettings = TokenSettings()
    max_warm_pods: int = 20
    max_bundle_size: Bytes = 2**30
    jar_cache_size: Bytes = 4 * 2**30
    jar_cache_dir: Path = Path("/var/cache/jvmpods")
    class_archives: bool = True
    worker_grace_seconds: float = 25
    keep_result_seconds: float = 7 * 24 * 3600
    ca_rotation_seconds: float = 180 * 24 * 3600
    ca_overlap_seconds: float = 600
    strict_tls: bool = True
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @model_validator(mode="after")
    def _tell_pods_of_policies(self) -> Settings:
        restricted = sorted(name for name, policy in self.namespaces.items() if policy.restricted)
        self.pods = self.pods.model_copy(update={"restricted_namespaces": restricted or None})
        return self

    @model_validator(mode="after")
    def _no_spark_at_home(self) -> Settings:
        if (home := self.namespaces.get(self.namespace)) and home.spark:
            raise ValueError("spark cannot be set in the operator's own namespace")
        return self

    @property
    def ca_secret(self) -> str:
        return f"{self.name}-ca"
