"""Where the API server is, and how the coordinator and the operator log in to it."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import ssl
import tempfile
import threading
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

_ACCOUNT_DIR = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# The kubernetes library shares its temporary files between all loads in a process.
_KUBECONFIG_LOCK = threading.Lock()


class NoCredentials(Exception):
    pass


class Credentials(NamedTuple):
    server: str
    tls: ssl.SSLContext
    namespace: str
    headers: Callable[[], dict[str, str]]
    """Called for each request, since tokens rotate."""
    tls_name: str | None = None
    proxy: str | None = None


def own_namespace() -> str | None:
    path = _ACCOUNT_DIR / "namespace"
    return path.read_text("utf-8").strip() if path.exists() else None


def in_pod() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ and (_ACCOUNT_DIR / "token").exists()


def load_credentials(
    kubeconfig: str | dict[str, Any] | None,
    context: str | None,
    *,
    strict_tls: bool,
    in_cluster: bool = False,
    verify_tls: bool = True,
) -> Credentials:
    """Use the pod's own account, unless a kubeconfig or a context is named or this is not a pod.

    `kubeconfig` is a path, or what the file would hold.
    """
    if in_cluster and not in_pod():
        raise NoCredentials("in_cluster is set, but this process is in no pod with a service account token")
    own = in_cluster or (not (kubeconfig or context) and in_pod())
    try:
        found = _own() if own else _from_kubeconfig(kubeconfig, context)
    except Exception as error:
        named = "kube_config" if isinstance(kubeconfig, dict) else kubeconfig
        source = named or "the pod's service account or the default kubeconfig"
        raise NoCredentials(f"Cannot load Kubernetes credentials from {source}: {error}") from error
    if not verify_tls:
        _trust_any(found.tls)
    if not strict_tls:
        found.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return found


def explain_tls_error(error: ssl.SSLCertVerificationError, tls: ssl.SSLContext, setting: str) -> str:
    message = f"The API server's certificate was not accepted: {error.verify_message}."
    if not tls.verify_flags & ssl.VERIFY_X509_STRICT:
        return message
    return (
        f"{message} Python 3.13's strict X.509 checks reject the CAs of some older clusters: "
        f"{setting} turns off those checks alone."
    )


def _own() -> Credentials:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    address = f"[{host}]" if ":" in host else host
    return Credentials(
        server=f"https://{address}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}",
        tls=ssl.create_default_context(cafile=_ACCOUNT_DIR / "ca.crt"),
        namespace=own_namespace() or "default",
        headers=lambda: {"Authorization": f"Bearer {(_ACCOUNT_DIR / 'token').read_text('utf-8').strip()}"},
    )


def _trust_any(tls: ssl.SSLContext) -> None:
    tls.check_hostname = False
    tls.verify_mode = ssl.CERT_NONE


def _from_kubeconfig(source: str | dict[str, Any] | None, context: str | None) -> Credentials:
    # Late, since it is slow to import and a pod's own account does without it.
    from kubernetes import client, config

    source, loaded = source or os.environ.get("KUBECONFIG"), client.Configuration()
    with _folder_for_copies() as copies:
        load = config.load_kube_config_from_dict if isinstance(source, dict) else config.load_kube_config
        load(source, context, loaded, persist_config=False, temp_file_path=copies)  # type: ignore[no-untyped-call]
        tls = ssl.create_default_context(cafile=loaded.ssl_ca_cert)
        if loaded.cert_file:
            tls.load_cert_chain(loaded.cert_file, loaded.key_file)
    if not loaded.verify_ssl:
        _trust_any(tls)
    if isinstance(source, dict):
        contexts, context = source["contexts"], context or source["current-context"]
    else:
        contexts, current = config.list_kube_config_contexts(source)
        context = context or current["name"]
    chosen = next(entry for entry in contexts if entry["name"] == context)

    def headers() -> dict[str, str]:
        # Clients before 36 file it under the second name.
        token = loaded.get_api_key_with_prefix("BearerToken") or loaded.get_api_key_with_prefix(
            "authorization"
        )
        # A line end would have the token quoted in an error.
        return {"Authorization": " ".join(token.split())} if token else {}

    return Credentials(
        server=loaded.host.rstrip("/"),
        tls=tls,
        namespace=chosen["context"].get("namespace") or "default",
        headers=headers,
        tls_name=loaded.tls_server_name,
        proxy=None if _goes_direct(urlsplit(loaded.host).hostname or "") else loaded.proxy,
    )


@contextlib.contextmanager
def _folder_for_copies() -> Iterator[str]:
    """The library copies inline keys to files, and removes them in an exit hook that forked workers skip."""
    from kubernetes.config import kube_config

    # A cleaner may have removed it since Python chose it.
    os.makedirs(tempfile.gettempdir(), mode=0o700, exist_ok=True)
    with _KUBECONFIG_LOCK, tempfile.TemporaryDirectory(prefix="jvmpods-") as folder:
        try:
            yield folder
        finally:
            # Older clients would offer the removed files to every later load, and have no public reset.
            for content, path in list(kube_config._temp_files.items()):
                if path.startswith(folder):
                    del kube_config._temp_files[content]


def _goes_direct(host: str) -> bool:
    try:
        local = ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = host == "localhost" or host.endswith((".svc", ".cluster.local"))
    return local or bool(urllib.request.proxy_bypass(host))
