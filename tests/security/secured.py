"""A cluster behind TLS and SASL, the issuer of its tokens, and connections that have logged in."""

import json
import ssl
import time
import uuid

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from benchmarks.testbed import Headrace
from headrace.clients.cluster import with_client
from headrace.commands.access.changes import create_tenant
from headrace.commands.cert.authority import write_set
from headrace.local.cluster_file import find_quorum
from headrace.sources import validate
from tests.conftest import SETTINGS
from tests.differential.decoding import read_response
from tests.wire import VERSIONS, Wire, encode, error_of, request_of

ISSUER, AUDIENCE = "https://issuer.example", "headrace"


class Issuer:
    def __init__(self, path):
        self.path = path
        self.rotate()

    def rotate(self):
        self.key, self.key_id = ec.generate_private_key(ec.SECP256R1()), uuid.uuid4().hex
        published = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True) | {"kid": self.key_id}
        symmetric = {"kty": "oct", "kid": "symmetric", "k": "k" * 44}
        self.path.write_text(json.dumps({"keys": [published, symmetric]}))

    def claims(self, user, tenant="default", **others):
        claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": user, "tenant": tenant, "exp": int(time.time()) + 3600}
        return {name: value for name, value in (claims | others).items() if value is not None}

    def token(self, *arguments, **others):
        return jwt.encode(self.claims(*arguments, **others), self.key, "ES256", {"kid": self.key_id})


class SecureWire(Wire):
    def log_in(self, mechanism, token):
        assert error_of(self.call("sasl_handshake", mechanism=mechanism)) == "NONE"
        return self.call("sasl_authenticate", auth_bytes=token)

    def log_in_with(self, bearer):
        return self.log_in("OAUTHBEARER", f"n,,\x01auth=Bearer {bearer}\x01\x01".encode())

    def ask(self, api, version=None, **fields):
        """The answer in plain values, or None if the server hangs up."""
        version = VERSIONS[api] if version is None else version
        self.socket.sendall(encode(request_of(api, version, **fields)))
        return read_response(api, version, frame) if (frame := self.read_frame()) else None

    def grant(self, *acls):
        assert {error_of(each) for each in self.call("create_acls", creations=list(acls)).results} == {"NONE"}


class Secured(Headrace):
    """`admin` is its super user. A token makes a user of any name."""

    def __init__(self, directory, settings=None):
        self.keys = directory / "keys"
        write_set(self.keys, [], [])
        self.issuer = Issuer(self.keys / "jwks.json")
        self.tls = ssl.create_default_context(cafile=self.keys / "ca.pem")
        own = {
            "security.protocol": "SASL_SSL",
            "ssl.certificate.location": self.keys / "server.pem",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "sasl.oauthbearer.jwks.endpoint.url": self.issuer.path.as_uri(),
            "sasl.oauthbearer.expected.issuer": ISSUER,
            "sasl.oauthbearer.expected.audience": f"other,{AUDIENCE}",
            "sasl.oauthbearer.tenant.claim.name": "tenant",
            "connection.failed.authentication.delay.ms": 0,
            "super.users": "User:admin",
        }
        super().__init__(directory / "data", settings=SETTINGS | own | (settings or {}))

    def stranger(self):
        return SecureWire(self.bootstrap, self.tls)

    def connect(self, user="admin", tenant="default"):
        wire = self.stranger()
        assert error_of(wire.log_in_with(self.issuer.token(user, tenant))) == "NONE"
        return wire

    def operate(self, work):
        """As a command would, without the time that one takes to start."""
        with_client(validate(find_quorum(self.directory, {})), work)

    def new_tenant(self):
        """Its user `admin` may do everything in it."""
        name = f"tenant-{uuid.uuid4().hex[:8]}"
        self.operate(lambda client: create_tenant(client, name, ["admin"]))
        with self.connect() as wire:
            wire.call("describe_cluster")  # The gateway catches up.
        return name
