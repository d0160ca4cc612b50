"""The sidecar's token against published keys, in ways that a test cluster's own keys cannot show."""

import asyncio
import contextlib
import time
from unittest import mock

import jwt
import pytest
from aiohttp import web
from structlog.testing import capture_logs

from devenv.cluster.pki import Authority
from devenv.issuer import DISCOVERY_PATH, Issuer, key_set, new_key
from jvmpods_api.kube.errors import ApiError
from jvmpods_link.protocol.constants import TOKEN_AUDIENCE, Role
from jvmpods_link.transport.relay_address import RelayAddress
from jvmpods_operator.kube.cache import Cache
from jvmpods_operator.relay import tokens
from jvmpods_operator.relay.auth import Authenticator, Denied
from jvmpods_operator.settings import TokenSettings
from tests.unit.test_cache import body

KEYS = {name: new_key() for name in ("old", "new", "outside")}
POD = ("n", "p", "u")
AUTHORITY = Authority()
CA = AUTHORITY.certificate.decode()


class ApiServer:
    """A double for the operator's client, which answers from `documents`."""

    def __init__(self, issuer="https://kubernetes.default.svc"):
        self.documents = {DISCOVERY_PATH: {"issuer": issuer}, "/openid/v1/jwks": published("old")}
        self.calls = []

    async def request(self, method, path, body=None):
        self.calls.append(path)
        if path not in self.documents:
            raise ApiError(404, "not found")
        return self.documents[path]


def published(*names):
    return key_set({name: KEYS[name] for name in names})


def sign(key_id, lifetime=600, **claims):
    pod = {"namespace": "n", "pod": {"name": "p", "uid": "u"}}
    claims = {"aud": TOKEN_AUDIENCE, "exp": time.time() + lifetime, "kubernetes.io": pod, **claims}
    return jwt.encode(claims, KEYS.get(key_id) or new_key(), "ES256", {"kid": key_id})


def verify(verifier, token):
    return asyncio.run(verifier.verify(token))


def verifier_for(issuer, **settings):
    return tokens.TokenVerifier(ApiServer(issuer.url), TokenSettings(**{"ca": CA, **settings}))


@pytest.fixture
def issuer(tmp_path):
    files = tmp_path / "tls.crt", tmp_path / "tls.key"
    for path, content in zip(files, AUTHORITY.issue("issuer", hosts=["127.0.0.1"]), strict=True):
        path.write_bytes(content)
    with contextlib.closing(Issuer(*files, published("outside"))) as server:
        yield server


@pytest.fixture
def intervals(monkeypatch):
    def set_all(seconds):
        for name in ("_FETCH_INTERVAL", "_ISSUER_FETCH_INTERVAL", "_KEY_LIFETIME"):
            monkeypatch.setattr(tokens, name, seconds)

    set_all(3600)
    return set_all


def test_an_expired_token_is_refused():
    with pytest.raises(tokens.BadToken, match="expired"):
        verify(tokens.TokenVerifier(ApiServer()), sign("old", lifetime=-60))


def test_a_connections_token_is_verified_once_but_its_pod_is_looked_for_each_time():
    cache, verifier, token = Cache(), mock.Mock(wraps=tokens.TokenVerifier(ApiServer())), sign("old")
    pod, auth = cache.pods.put(body("u", 1, "p", "n")), Authenticator(cache, None, verifier, ["n"])
    first, second = mock.Mock(), mock.Mock()

    def identify(connection, token=token):
        headers = RelayAddress("", Role.SIDECAR, str, lambda: token).headers()
        return asyncio.run(auth.identify(headers, connection))[1]

    assert [identify(first), identify(first), identify(second)] == [pod] * 3
    assert verifier.verify.call_count == 2
    with pytest.raises(Denied, match="expired"):
        identify(first, sign("old", lifetime=-60))
    cache.pods.remove(pod)
    with pytest.raises(Denied, match="has gone"):
        identify(first)


def test_a_new_signing_key_is_fetched_at_a_capped_rate(issuer, intervals):
    api = ApiServer(issuer.url)
    verifier = tokens.TokenVerifier(api, TokenSettings(ca=CA))
    assert verify(verifier, sign("old")) == POD
    asyncio.run(verifier.fetch_keys())
    assert issuer.requests == []
    for number in range(20):
        with pytest.raises(tokens.BadToken, match="not signed by a key of this cluster"):
            verify(verifier, sign(f"forged-{number}"))
    api.documents["/openid/v1/jwks"] = published("new")
    intervals(0)
    assert verify(verifier, sign("new")) == POD
    assert api.calls == ["/openid/v1/jwks", DISCOVERY_PATH, "/openid/v1/jwks"]
    assert len(issuer.requests) == 2


def test_sidecars_that_arrive_together_share_one_fetch_that_outlasts_the_first(issuer):
    verifier = verifier_for(issuer)

    async def arrive():
        first, *others = [asyncio.create_task(verifier.verify(sign("outside"))) for _ in range(5)]
        await asyncio.sleep(0)
        first.cancel()
        return await asyncio.gather(*others)

    assert asyncio.run(arrive()) == [POD] * 4
    assert len(issuer.requests) == 2


def test_the_issuers_keys_outlast_its_outage_but_not_their_retirement(issuer, intervals):
    verifier = verifier_for(issuer)
    assert verify(verifier, sign("outside")) == POD
    intervals(0)
    issuer.documents["/keys"] = lambda: web.Response(status=429)
    asyncio.run(verifier.fetch_keys())
    assert verify(verifier, sign("outside")) == POD
    issuer.documents["/keys"] = published("new")
    asyncio.run(verifier.fetch_keys())
    with pytest.raises(tokens.BadToken, match="not signed"):
        verify(verifier, sign("outside"))


@pytest.mark.parametrize("suffix", ["", ".default", ".default.svc", ".default.svc.cluster.local:443"])
def test_neither_the_api_server_nor_an_issuer_that_a_token_names_is_dialled(issuer, suffix):
    verifier = tokens.TokenVerifier(ApiServer(f"https://kubernetes{suffix}"), TokenSettings(ca=CA))
    with (
        mock.patch("aiohttp.ClientSession", side_effect=AssertionError("dialled")),
        pytest.raises(tokens.BadToken, match="not signed"),
    ):
        verify(verifier, sign("outside", iss=issuer.url))


@pytest.mark.parametrize(
    ("path", "reply", "words"),
    [
        (DISCOVERY_PATH, lambda url: {"issuer": f"{url}2"}, "of another issuer"),
        (DISCOVERY_PATH, lambda url: {"issuer": url, "jwks_uri": url.replace("s", "", 1)}, "not an https"),
        ("/keys", lambda url: lambda: web.Response(status=302, headers={"Location": url}), "answered 302"),
        ("/keys", lambda url: lambda: web.Response(text="<html>"), "cannot read"),
        ("/keys", lambda url: [], "no JSON object"),
        ("/keys", lambda url: {"keys": []}, "did not contain any keys"),
        ("/keys", lambda url: {"keys": ["x" * 2**20]}, "sent more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_reply_of_the_issuer_is_logged_and_told_with_the_cure(issuer, path, reply, words):
    issuer.documents[path] = reply(issuer.url)
    with capture_logs() as records, pytest.raises(tokens.CannotVerify, match=f"{words}.*sidecarTokens"):
        verify(verifier_for(issuer), sign("outside"))
    (record,) = records
    assert (record["log_level"], words in record["error"]) == ("warning", True)


def test_an_outage_of_the_api_server_is_not_blamed_on_the_chart_values():
    api = mock.Mock(request=mock.AsyncMock(side_effect=ApiError(0, "no reply")))
    with pytest.raises(tokens.CannotVerify, match=r"no reply$"):
        verify(tokens.TokenVerifier(api), sign("old"))


def test_an_issuer_with_an_untrusted_certificate_is_not_believed(issuer):
    with pytest.raises(tokens.CannotVerify, match="CERTIFICATE_VERIFY_FAILED"):
        verify(verifier_for(issuer, ca=""), sign("outside"))


def test_a_keys_url_needs_nothing_of_the_api_server(issuer):
    api = ApiServer()
    api.documents.clear()
    verifier = tokens.TokenVerifier(api, TokenSettings(keys_url=issuer.keys_url, ca=CA))
    assert verify(verifier, sign("outside")) == POD


def test_the_fetch_goes_to_the_proxy_if_there_is_one(issuer):
    seen = []

    async def refuse(reader, writer):
        seen.append((await reader.readuntil(b"\r\n\r\n")).decode().split()[:2])
        writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        writer.close()

    async def attempt():
        async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
            url = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            await verifier_for(issuer, proxy=url).verify(sign("outside"))

    with pytest.raises(tokens.CannotVerify, match="403"):
        asyncio.run(attempt())
    assert (seen, issuer.requests) == ([["CONNECT", issuer.url.split("/")[2]]], [])


def test_reviews_are_asked_for_at_a_capped_rate(monkeypatch):
    monkeypatch.setattr(tokens, "time", mock.Mock(monotonic=lambda: 0))
    api = ApiServer()
    api.documents[tokens._REVIEWS_PATH] = {"status": {}}
    verifier = tokens.TokenVerifier(api, TokenSettings(token_review=True))
    for expected in [tokens.BadToken] * 50 + [tokens.CannotVerify]:
        with pytest.raises(expected):
            verify(verifier, sign("old"))
    assert api.calls == [tokens._REVIEWS_PATH] * 50
