"""What ACLs mean, and that a change of them takes hold at once."""

import pytest

from benchmarks.testbed import wait_until
from tests.batches import build_batch
from tests.security.requests import (
    ALL,
    CREATE,
    DENY,
    DESCRIBE,
    GROUP,
    PREFIXED,
    READ,
    TOPIC,
    WRITE,
    Things,
    acl,
    acl_filter,
    requests_about,
)
from tests.wire import BROKER, error_of

DENIED = "TOPIC_AUTHORIZATION_FAILED"


@pytest.fixture
def admin(secured):
    with secured.connect(tenant=(tenant := secured.new_tenant())) as wire:
        wire.tenant = tenant
        yield wire


@pytest.fixture
def alice(secured, admin):
    with secured.connect("alice", admin.tenant) as wire:
        yield wire


def visible(wire):
    return [each.name for each in wire.call("metadata", topics=None).topics]


def test_a_denial_beats_any_allowance_and_only_an_allowance_implies_describing(admin, alice):
    for name in "app-a", "app-b", "app-c", "open", "elsewhere", "other":
        admin.create(name)
    assert visible(alice) == []

    admin.grant(
        acl("User:alice", WRITE, TOPIC, "app-", PREFIXED),
        acl("User:alice", ALL, TOPIC, "app-b", permission=DENY),
        acl("User:*", WRITE, TOPIC, "app-c", permission=DENY, host="127.0.0.1"),
        acl("User:*", READ, TOPIC, "open"),
        acl("User:alice", READ, TOPIC, "elsewhere", host="192.0.2.1"),
        acl("User:bob", ALL, TOPIC),
        acl("User:alice", ALL, GROUP),
    )

    described = alice.call("metadata", topics=None, include_topic_authorized_operations=True).topics
    assert {each.name: each.topic_authorized_operations for each in described} == {
        "app-a": 1 << DESCRIBE | 1 << WRITE,
        "app-c": 1 << DESCRIBE,
        "open": 1 << DESCRIBE | 1 << READ,
    }
    assert {error_of(alice.describe(name)) for name in ("other", "absent")} == {DENIED}


def test_an_acl_of_one_tenant_gives_nothing_in_another_and_a_super_user_is_of_the_default_one(secured, admin):
    admin.create("orders")
    admin.grant(acl("User:alice", ALL, TOPIC))
    admin.call("delete_acls", filters=[acl_filter(principal_filter="User:admin")])

    with secured.connect("alice") as namesake:
        assert {error_of(each.describe("orders")) for each in (namesake, admin)} == {DENIED}


def test_a_topic_is_created_on_demand_only_for_who_may_create_it(admin, alice):
    admin.grant(acl("User:alice", DESCRIBE, TOPIC), acl("User:alice", CREATE, TOPIC, "mine"))

    assert [error_of(alice.describe(name, auto_create=True)) for name in ("mine", "theirs")] == ["NONE", DENIED]
    assert visible(admin) == ["mine"]


def test_a_producer_id_is_for_who_may_write_to_some_topic(admin, alice):
    def outcome():
        return error_of(alice.call("init_producer_id"))

    admin.grant(acl("User:alice", WRITE, TOPIC, "app-a"), acl("User:alice", WRITE, TOPIC, "app", PREFIXED, DENY))
    assert outcome() == "CLUSTER_AUTHORIZATION_FAILED"

    admin.grant(acl("User:alice", WRITE, TOPIC, "a", PREFIXED))
    assert outcome() == "NONE"


def test_a_fetch_that_is_waiting_gets_nothing_that_comes_after_its_acl_has_gone(admin, alice):
    def write():
        admin.call(
            "produce", acks=-1, topic_data=[{"name": "orders", "partition_data": [{"records": build_batch([b"a"])}]}]
        )

    admin.create("orders")
    admin.grant(acl("User:alice", READ, TOPIC))
    alice.send("fetch", max_wait=20_000, min_bytes=1, topics=[{"topic": "orders", "partitions": [{}]}])

    admin.call("delete_acls", filters=[acl_filter(principal_filter="User:alice")])
    write()

    fetched = alice.receive().responses[0].partitions[0]
    assert (error_of(fetched), fetched.records) == (DENIED, b"")


def test_a_fetch_session_is_of_one_user(admin, alice):
    admin.create("orders")
    session_id = admin.call(
        "fetch", max_wait=0, session_epoch=0, topics=[{"topic": "orders", "partitions": [{}]}]
    ).session_id

    assert (
        error_of(alice.call("fetch", max_wait=0, session_id=session_id, session_epoch=1))
        == "FETCH_SESSION_ID_NOT_FOUND"
    )


def test_a_pattern_matches_the_topics_that_its_member_may_describe_as_that_changes(admin, alice):
    ids = {admin.create(name).topic_id: name for name in ("first", "second")}
    admin.grant(acl("User:alice", READ, GROUP), acl("User:alice", READ, TOPIC, "first"))
    joining = requests_about(Things("group"))["consumer_group_heartbeat"].fields
    joining |= {"subscribed_topic_names": None, "subscribed_topic_regex": ".*"}

    def assigned():
        share = alice.call("consumer_group_heartbeat", **joining).assignment
        return share and sorted(ids[each.topic_id] for each in share.topic_partitions)

    assert assigned() == ["first"]
    admin.grant(acl("User:alice", READ, TOPIC, "second"), acl("User:bob", DESCRIBE, GROUP))
    wait_until(lambda: assigned() == ["first", "second"], "the other topic")


def test_a_tenant_has_only_so_many_acls_and_a_request_past_that_changes_nothing(admin):
    many = [acl("User:alice", READ, TOPIC, f"topic-{number}") for number in range(10_000)]

    assert {error_of(each) for each in admin.call("create_acls", creations=many).results} == {"POLICY_VIOLATION"}
    assert admin.call("describe_acls", **acl_filter(principal_filter="User:alice")).resources == ()


def test_the_topic_policy_binds_creation_growth_and_settings(secured, admin):
    policy = {"name.pattern": "app-.*", "min.partitions": "2", "max.partitions": "3", "allowed.configs": "retention.ms"}
    policy = {f"topic.policy.{name}": value for name, value in policy.items()}
    with secured.connect() as operator:
        assert error_of(operator.alter("", policy, BROKER)) == "NONE"
        assert error_of(admin.create("app-a", 2, configs={"retention.ms": "1"})) == "NONE"
        refused = [
            *(admin.create("other", 2), admin.create("app-b", 1), admin.create("app-b", 4)),
            *(admin.create("app-b", 2, configs={"segment.ms": "1"}), admin.alter("app-a", {"segment.ms": "1"})),
            admin.call("create_partitions", topics=[{"name": "app-a", "count": 4}]).results[0],
            admin.describe("on-demand", auto_create=True),
        ]
        operator.alter("", {"topic.policy.min.replication.factor": "2"}, BROKER)
        refused.append(admin.create("app-b", 2))
        operator.alter("", dict.fromkeys([*policy, "topic.policy.min.replication.factor"]), BROKER)

    assert [error_of(each) for each in refused] == ["POLICY_VIOLATION"] * 8
    assert visible(admin) == ["app-a"]
