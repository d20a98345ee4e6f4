"""Logging in, staying in and being put out."""

import hashlib
import hmac
import socket
import time
from base64 import b64decode, b64encode
from functools import partial

import jwt
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.testbed import wait_until
from benchmarks.testbed.metrics import total
from headrace.commands.access.changes import delete_tenant, remove_user, set_user
from headrace.commands.history.options import find_history
from headrace_core.history.options import open_history
from tests.batches import build_batch
from tests.quorum import history
from tests.wire import error_of

FAILED = "SASL_AUTHENTICATION_FAILED"
_MECHANISMS = "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"


@pytest.fixture
def user(secured, name):
    secured.operate(partial(set_user, tenant="default", user=name, password="größe"))
    return name


def plain(wire, user, password="größe", acts_as=""):
    return wire.log_in("PLAIN", f"{acts_as}\0{user}\0{password}".encode())


def scram(wire, user, password="größe", tamper=str):
    first = f"n={user},r=mine"
    challenge = wire.log_in("SCRAM-SHA-256", f"n,,{first}".encode()).auth_bytes.decode()
    given = dict(each.split("=", 1) for each in challenge.split(","))
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), b64decode(given["s"]), int(given["i"]))
    final, key = tamper(f"c=biws,r={given['r']}"), hmac.digest(salted, b"Client Key", "sha256")
    signature = hmac.digest(hashlib.sha256(key).digest(), f"{first},{challenge},{final}".encode(), "sha256")
    proof = b64encode(bytes(a ^ b for a, b in zip(key, signature, strict=True))).decode()
    return wire.call("sasl_authenticate", auth_bytes=f"{final},p={proof}".encode())


def is_served(wire):
    return wire.ask("describe_cluster") is not None


@pytest.mark.parametrize("log_in", [plain, scram])
def test_a_wrong_password_and_an_unknown_user_or_tenant_fail_alike(secured, user, log_in):
    messages = set()
    for name, password in (user, "wrong"), ("nobody", "größe"), (f"nowhere/{user}", "größe"):
        with secured.stranger() as wire:
            answer = log_in(wire, name, password)
            messages.add((error_of(answer), answer.error_message))
            assert not wire.read_frame()

    assert messages == {(FAILED, "Authentication failed: the name or the password is wrong.")}
    with secured.stranger() as wire:
        assert (error_of(log_in(wire, user)), is_served(wire)) == ("NONE", True)


def test_a_password_that_has_passed_opens_nothing_else(secured, user):
    def outcome(*claim):
        with secured.stranger() as wire:
            return error_of(plain(wire, *claim))

    secured.operate(partial(set_user, tenant="default", user=f"{user}2", password="other"))
    assert [outcome(user), outcome(user)] == ["NONE"] * 2
    assert [outcome(user, "wrong"), outcome(user, "wrong"), outcome(f"{user}2"), outcome("nobody")] == [FAILED] * 4

    secured.operate(partial(set_user, tenant="default", user=user, password="new"))
    assert [outcome(user), outcome(user, "new")] == [FAILED, "NONE"]


def test_an_unknown_user_has_the_same_salt_each_time(secured):
    def salt_of(name):
        with secured.stranger() as wire:
            return wire.log_in("SCRAM-SHA-512", f"n,,n={name},r=mine".encode()).auth_bytes.split(b",")[1]

    assert salt_of("nobody") == salt_of("default/nobody") != salt_of("other")


def test_nobody_acts_as_another_or_replays_a_proof(secured, user):
    for attempt in (
        partial(plain, acts_as="admin"),
        partial(scram, tamper=lambda final: final + "x"),
        partial(scram, tamper=lambda final: final.replace("biws", "eSws")),
    ):
        with secured.stranger() as wire:
            assert error_of(attempt(wire, user)) == FAILED


def test_a_client_from_before_sasl_authenticate_sends_bare_tokens(secured, user):
    for password, reply in ("größe", bytes(4)), ("wrong", b""):
        with secured.stranger() as wire:
            wire.call("sasl_handshake", 0, mechanism="PLAIN")
            token = f"\0{user}\0{password}".encode()
            wire.socket.sendall(len(token).to_bytes(4) + token)

            assert wire.socket.recv(4) == reply
            assert not reply or is_served(wire)


def test_a_mechanism_that_is_not_enabled_is_answered_with_those_that_are(secured):
    with secured.stranger() as wire:
        answer = wire.call("sasl_handshake", mechanism="GSSAPI")

        assert (error_of(answer), answer.mechanisms, wire.read_frame()) == (
            "UNSUPPORTED_SASL_MECHANISM",
            _MECHANISMS,
            b"",
        )


def test_a_stranger_may_send_only_small_frames(secured, name):
    with secured.stranger() as wire:
        wire.socket.sendall((64 * 1024 + 1).to_bytes(4))
        assert not wire.read_frame()
    with secured.connect() as wire:
        wire.create(name)
        data = [{"name": name, "partition_data": [{"records": build_batch([bytes(600_000)])}]}]
        assert error_of(wire.call("produce", acks=-1, topic_data=data).responses[0].partition_responses[0]) == "NONE"


def test_strangers_that_have_left_take_no_memory(secured):
    gateway = psutil.Process(secured.processes[0].pid)
    before = gateway.memory_info().rss

    for _ in range(500):
        with secured.stranger() as wire:
            wire.socket.sendall((64 * 1024).to_bytes(4) + bytes(60_000))
            wire.socket.shutdown(socket.SHUT_WR)
            while wire.socket.recv(4096):
                pass

    assert gateway.memory_info().rss - before < 15 << 20


def test_a_huge_token_is_not_parsed_even_for_a_client_that_may_send_large_frames(secured):
    with secured.connect() as wire:
        assert "at most 65536 bytes" in wire.log_in_with(secured.issuer.token("admin", pad="a" * 600_000)).error_message


@settings(deadline=None, max_examples=150)
@given(
    mechanism=st.sampled_from(_MECHANISMS),
    parts=st.lists(
        st.binary(max_size=6)
        | st.sampled_from(
            [b"n,,", b"n=a", b",r=b", b"c=biws", b",p=", b"\0", b"\x01auth=Bearer ", b"e30.", b"W10.", b"\x01"]
        ),
        max_size=8,
    ),
    is_second=st.booleans(),
)
def test_no_token_logs_in_by_accident_or_harms_the_gateway(secured, mechanism, parts, is_second):
    with secured.stranger() as wire:
        answer = wire.log_in(mechanism, b"n,,n=a,r=b" if is_second and "SCRAM" in mechanism else b"".join(parts))
        if error_of(answer) == "NONE":
            answer = wire.call("sasl_authenticate", auth_bytes=b"".join(parts))

        assert error_of(answer) == FAILED


def test_removing_or_changing_a_password_or_deleting_a_tenant_ends_its_sessions(secured, user):
    tenant = secured.new_tenant()
    with (
        secured.connect() as bystander,
        secured.stranger() as first,
        secured.stranger() as second,
        secured.connect(tenant=tenant) as third,
    ):
        plain(first, user)
        secured.operate(partial(set_user, tenant="default", user=user, password="new"))
        assert not first.read_frame()

        assert error_of(scram(second, user, "new")) == "NONE"
        secured.operate(partial(remove_user, tenant="default", user=user))
        assert not second.read_frame()

        secured.operate(partial(delete_tenant, name=tenant))
        assert not third.read_frame()
        assert is_served(bystander)


def test_a_token_is_refused_unless_all_of_it_is_right(secured):
    issuer, claims = secured.issuer, secured.issuer.claims("admin")
    header, _, signature = issuer.token("eve").split(".")
    wrong = {
        "Invalid issuer": issuer.token("admin", iss="https://other.example"),
        "Audience doesn't match": issuer.token("admin", aud="somebody"),
        'missing the "aud"': issuer.token("admin", aud=None),
        "has expired": issuer.token("admin", exp=int(time.time()) - 60),
        'missing the "exp"': issuer.token("admin", exp=None),
        'missing the "tenant"': issuer.token("admin", tenant=None),
        "as text": issuer.token("admin", tenant=7),
        "user or tenant as text": issuer.token("\ud800"),
        "1 to 1000 characters": issuer.token("a" * 1001),
        r"extension: \ud800\n": jwt.encode(claims, None, "none", {"crit": ["\ud800\n"]}),
        "verification failed": ".".join([header, issuer.token("admin").split(".")[1], signature]),
        "alg value is not allowed": jwt.encode(claims, None, "none", {"kid": issuer.key_id}),
        "not among its issuer's": jwt.encode(claims, b64decode("k" * 44), "HS256", {"kid": "symmetric"}),
    }
    for reason, token in wrong.items():
        with secured.stranger() as wire:
            answer = wire.log_in_with(token)

            assert (error_of(answer), reason in answer.error_message) == (FAILED, True), answer
            assert answer.error_message.startswith("Authentication failed: invalid_token: ")
    assert not any(token in secured.log_text() for token in wrong.values())


def test_a_sound_token_of_an_unknown_tenant_is_refused_but_not_called_invalid(secured):
    with secured.stranger() as wire:
        answer = wire.log_in_with(token := secured.issuer.token("admin", tenant="nowhere"))

    assert error_of(answer) == FAILED
    assert answer.error_message == "Authentication failed: the user or its tenant does not exist."
    assert token not in secured.log_text()


def test_a_new_key_of_the_issuer_works_at_once_and_retires_the_old(secured):
    old = secured.issuer.token("admin")
    secured.issuer.rotate()

    with secured.connect(), secured.stranger() as wire:
        assert error_of(wire.log_in_with(old)) == FAILED


def test_a_session_ends_with_its_token_unless_the_same_user_authenticates_again(secured, name):
    with secured.stranger() as renewed, secured.stranger() as lapsed, secured.stranger() as changed:
        for wire in renewed, lapsed, changed:
            answer = wire.log_in_with(secured.issuer.token(name, exp=int(time.time()) + 1))
            assert answer.session_lifetime.total_seconds() == 1

        assert error_of(changed.log_in_with(secured.issuer.token("admin"))) == FAILED
        wait_until(lambda: not is_served(lapsed), "the session to expire")
        assert renewed.log_in_with(secured.issuer.token(name)).session_lifetime.total_seconds() > 3000
        assert is_served(renewed)


def test_a_password_is_in_no_file_and_its_hashes_are_in_no_history(secured, user):
    keys = next(
        record.credential_set
        for entry in history(secured)
        for record in entry.records
        if record.credential_set.user == user
    )
    pages = open_history(find_history(None, secured.directory, None, None))
    served = b"".join(
        each.SerializeToString() for offset in range(pages.end_offset()) for each in pages.page(offset)[:1]
    )

    assert keys.secret
    assert keys.digest in served
    assert keys.secret not in served
    assert not any("größe".encode() in path.read_bytes() for path in secured.directory.rglob("*") if path.is_file())


def test_a_tenant_pays_for_the_time_that_logging_in_took(secured):
    tenant = secured.new_tenant()

    with secured.connect(tenant=tenant):
        assert total(secured, "headrace_tenant_request_time_seconds_total", tenant=tenant) > 0
