"""The sidecar's token against published keys, in ways that a test cluster's own keys cannot show."""

import asyncio
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from jvmpods_link.contract import TOKEN_AUDIENCE
from jvmpods_operator.relay import tokens


class Issuer:
    def __init__(self):
        self.keys = {}
        self.fetches = []

    def sign(self, key_id, lifetime=600, publish=True):
        key = self.keys.get(key_id) or ec.generate_private_key(ec.SECP256R1())
        if publish:
            self.keys[key_id] = key
        pod = {"namespace": "n", "pod": {"name": "p", "uid": "u"}}
        claims = {"aud": TOKEN_AUDIENCE, "exp": time.time() + lifetime, "kubernetes.io": pod}
        return jwt.encode(claims, key, "ES256", {"kid": key_id})

    async def request(self, method, path):
        self.fetches.append(path)
        to_jwk = jwt.algorithms.ECAlgorithm.to_jwk
        return {
            "keys": [
                {**to_jwk(key.public_key(), as_dict=True), "kid": name} for name, key in self.keys.items()
            ]
        }


def test_an_expired_token_is_refused():
    issuer = Issuer()
    with pytest.raises(tokens.BadToken, match="expired"):
        asyncio.run(tokens.TokenVerifier(issuer).verify(issuer.sign("a", lifetime=-60)))


def test_a_new_signing_key_is_fetched_at_a_capped_rate(monkeypatch):
    issuer = Issuer()
    verifier = tokens.TokenVerifier(issuer)
    monkeypatch.setattr(tokens, "_FETCH_INTERVAL", 3600)
    assert asyncio.run(verifier.verify(issuer.sign("old"))) == ("n", "p", "u")
    for number in range(20):
        with pytest.raises(tokens.BadToken, match="not signed by a key of this cluster"):
            asyncio.run(verifier.verify(issuer.sign(f"forged-{number}", publish=False)))
    monkeypatch.setattr(tokens, "_FETCH_INTERVAL", 0)
    assert asyncio.run(verifier.verify(issuer.sign("new"))) == ("n", "p", "u")
    assert issuer.fetches == ["/openid/v1/jwks"] * 2
