"""What an issuer may publish by mistake."""

import json

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from gateway.security.tokens import Tokens
from headrace_core.errors import Refusal
from headrace_core.security.settings import SecuritySettings

KEY = rsa.generate_private_key(65537, 2048)
PUBLIC, PRIVATE = (jwt.algorithms.RSAAlgorithm.to_jwk(each, as_dict=True) for each in (KEY.public_key(), KEY))


@pytest.mark.parametrize(
    "published",
    [PRIVATE, PUBLIC | {"kid": []}, PUBLIC | {"alg": ["RS256"]}, PUBLIC | {"alg": "none"}, {"kty": "oct"}],
    ids=["private", "id", "algorithm", "unsigned", "empty"],
)
async def test_a_key_that_cannot_serve_fails_only_the_login(tmp_path, published):
    (path := tmp_path / "jwks.json").write_text(json.dumps({"keys": [published]}))
    tokens = Tokens(SecuritySettings.model_validate({"sasl.oauthbearer.jwks.endpoint.url": path.as_uri()}))

    with pytest.raises(Refusal, match="failed: the issuer's keys are not known"):
        await tokens.step(f"n,,\x01auth=Bearer {jwt.encode({}, KEY, 'RS256')}\x01\x01".encode())
