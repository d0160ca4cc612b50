"""A kubeconfig that needs no plugin. Importing `kubernetes` to read it takes as long as a warm start."""

from __future__ import annotations

import base64
import os
import ssl
import tempfile
from typing import Any, NamedTuple

import yaml

_CLUSTER_KEYS = {"server", "certificate-authority-data", "extensions"}
_USER_KEYS = ({"token"}, {"client-certificate-data", "client-key-data"})


class StaticLogin(NamedTuple):
    server: str
    tls: ssl.SSLContext
    namespace: str | None
    token: str | None


def read_static_login(path: str, context: str | None) -> StaticLogin | None:
    """Return None for any other, a faulty one too: the library reads those, and says what is wrong."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            document = yaml.load(file, yaml.CSafeLoader)
        chosen = _named(document, "context", context or document["current-context"])
        cluster, user = (_named(document, kind, chosen[kind]) for kind in ("cluster", "user"))
        if not (cluster.keys() <= _CLUSTER_KEYS and user.keys() in _USER_KEYS):
            return None
        tls = ssl.create_default_context(
            cadata=base64.b64decode(cluster["certificate-authority-data"]).decode()
        )
        if "token" not in user:
            with tempfile.NamedTemporaryFile(prefix="jvmpods-", buffering=0) as pair:
                pair.write(b"\n".join(base64.b64decode(user[key]) for key in sorted(user)))
                tls.load_cert_chain(pair.name)
        return StaticLogin(cluster["server"].rstrip("/"), tls, chosen.get("namespace"), user.get("token"))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError):
        return None


def _named(document: Any, kind: str, name: str) -> Any:
    (entry,) = (entry for entry in document[f"{kind}s"] if entry["name"] == name)
    return entry[kind]
