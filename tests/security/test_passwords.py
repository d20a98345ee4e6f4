import asyncio
from types import SimpleNamespace

from gateway.security.passwords import Passwords, Plain
from headrace_core.metadata.changes import apply_records
from headrace_core.metadata.image import MetadataImage
from headrace_core.metadata.tenants import credential_set
from headrace_core.security.scram import from_password


def image_with(password):
    record = credential_set("default", "alice", from_password("SCRAM-SHA-256", 4096, password))
    return apply_records(MetadataImage(cluster_version=3), [record], 0, b"")[0]


async def test_a_password_that_has_just_been_changed_works_at_a_gateway_that_is_behind():
    async def catch_up():
        view.image = image_with(b"new")

    view = SimpleNamespace(image=image_with(b"old"))

    _, identity = await Plain(Passwords(view, SimpleNamespace(catch_up=catch_up))).step(b"\0alice\0new")

    assert identity.holds_in(view.image)


async def test_a_right_password_is_hashed_once_and_a_wrong_one_every_time():
    hashed, passwords = [], Passwords(None, None)
    credential = SimpleNamespace(secret=b"keys", accepts_password=lambda given: hashed.append(given) or given == b"yes")

    outcomes = await asyncio.gather(*(passwords.accepts(credential, each) for each in [b"yes", b"no"] * 2))

    assert (outcomes, hashed) == ([True, False] * 2, [b"yes", b"no", b"no"])
