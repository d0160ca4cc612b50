"""The files with which a sidecar and the relay know each other. The kubelet renews both."""

from jvmpods_link.protocol.constants import TRUST_DIR


def read_ca() -> str:
    return _read("ca.crt")


def read_token() -> str:
    return _read("token")


def _read(name: str) -> str:
    with open(f"{TRUST_DIR}/{name}", encoding="utf-8") as file:
        return file.read().strip()
