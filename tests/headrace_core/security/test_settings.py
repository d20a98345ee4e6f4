"""Security that is only half set up stops the start."""

import pytest

from gateway.security.authenticator import Authenticator
from headrace.commands.cert.authority import write_set
from headrace.sources import validate
from headrace_core.errors import CannotStart


@pytest.mark.parametrize(
    ("given", "sentence"),
    [
        ({"listeners": "SSL://127.0.0.1:9092"}, "A listener with TLS needs 'ssl.certificate.location'"),
        ({"listeners": "PLAINTEXT://127.0.0.1:9092", "security.protocol": "SASL_PLAINTEXT"}, "holds for none"),
        ({"listener.security.protocol.map": "OUTSIDE:SSL"}, "names OUTSIDE, which is not in 'listeners'"),
        ({"listener.security.protocol.map": "PLAINTEXT:TLS"}, "takes NAME:PROTOCOL"),
        ({"ssl.client.auth": "required"}, "needs 'ssl.ca.location'"),
        ({"ssl.client.auth": "required", "ssl.ca.location": "a"}, "holds only for a listener with the protocol SSL"),
        ({"internal.ssl.certificate.location": "a"}, "has no effect unless"),
        ({"listeners": "SASL_TLS://127.0.0.1:9092"}, "The listener SASL_TLS would be PLAINTEXT"),
        ({"security.inter.broker.protocol": "SSL", "ssl.certificate.location": "a"}, "TLS between processes needs"),
        ({"sasl.enabled.mechanisms": "OAUTHBEARER"}, "OAUTHBEARER needs 'sasl.oauthbearer.jwks.endpoint.url'"),
        ({"sasl.enabled.mechanisms": "DIGEST-MD5"}, "it is a list of PLAIN"),
        ({"super.users": "admin"}, "it is a list of User:NAME"),
    ],
)
def test_a_setting_that_is_missing_or_would_leave_a_port_open_is_named(given, sentence):
    with pytest.raises(CannotStart, match=sentence):
        validate(given)


@pytest.mark.parametrize(
    ("given", "checks_acls"),
    [
        ({}, False),
        (
            {
                "listeners": "A://127.0.0.1:9092,B://127.0.0.1:9192",
                "listener.security.protocol.map": "B:SASL_PLAINTEXT",
            },
            True,
        ),
        ({"security.protocol": "SSL", "ssl.certificate.location": "a"}, False),
        ({"security.protocol": "SASL_PLAINTEXT", "authorizer.enable": "false"}, False),
    ],
)
def test_acls_decide_once_any_listener_authenticates(given, checks_acls):
    assert validate(given).checks_acls == checks_acls


@pytest.mark.parametrize(
    ("files", "sentence"),
    [
        ({"certificate": "absent.pem"}, "Cannot read .*absent.pem: No such file"),
        ({"certificate": "ca.pem"}, "ca.pem its key, without a password"),
        ({"certificate": "server.pem", "key": "client-a.pem"}, "client-a.pem is not that of"),
        ({"certificate": "server.pem", "ca": "empty"}, "empty holds no certificate"),
    ],
)
def test_a_file_that_cannot_serve_is_named(tmp_path, files, sentence):
    write_set(tmp_path, [], ["a"])
    (tmp_path / "empty").touch()
    given = {f"ssl.{kind}.location": str(tmp_path / name) for kind, name in files.items()}

    with pytest.raises(CannotStart, match=sentence):
        Authenticator(validate(given | {"security.protocol": "SSL"}))
