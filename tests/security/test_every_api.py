"""Each API of the dispatch table is refused to a stranger, refused without its ACLs, and blind to another tenant."""

import dataclasses

import pytest

from tests.batches import build_batch
from tests.differential.conversation import SERVED
from tests.differential.normal_form import NormalForm
from tests.members import subscription
from tests.security.requests import (
    CLUSTER,
    GROUP,
    READ,
    TOPIC,
    TRANSACTION,
    Things,
    acl,
    entity,
    quota_change,
    requests_about,
)
from tests.transactions import retried
from tests.wire import BROKER, error_of

_DENIALS = {TOPIC: "TOPIC", GROUP: "GROUP", CLUSTER: "CLUSTER", TRANSACTION: "TRANSACTIONAL_ID"}
_BEFORE_LOGIN = {"api_versions", "sasl_handshake"}
_OPEN_TO_ALL = {*_BEFORE_LOGIN, "sasl_authenticate", "describe_cluster"}

every_api = pytest.mark.parametrize("api", SERVED)


def make_things(wire, name):
    """The topic has a record in an open transaction, and the group a member and an offset."""
    things = Things(name, wire.create(name).topic_id)
    joining = {"group_id": name, "protocol_type": "consumer", "session_timeout": 600_000, "rebalance_timeout": 600_000}
    protocols = [{"name": "range", "metadata": subscription(name)}]
    things.member_id = retried(lambda: wire.call("join_group", 3, protocols=protocols, **joining)).member_id
    producer = retried(lambda: wire.call("init_producer_id", transactional_id=name, transaction_timeout=600_000))
    things.producer_id = producer.producer_id
    batch = build_batch(
        [b"secret"], producer_id=things.producer_id, producer_epoch=0, base_sequence=0, transactional=True
    )
    answers = [
        *(wire.ask(api, **requests_about(things)[api].fields) for api in ("sync_group", "offset_commit")),
        wire.ask(
            "produce",
            acks=-1,
            transactional_id=name,
            topic_data=[{"name": name, "partition_data": [{"records": batch}]}],
        ),
        wire.ask("alter_user_scram_credentials", upsertions=[{"name": name, "mechanism": 1, "iterations": 4096}]),
        wire.ask("create_acls", creations=[acl(f"User:{name}", READ, TOPIC, name)]),
        wire.ask("alter_client_quotas", entries=[quota_change(entity(user=name), producer_byte_rate=1000)]),
    ]
    assert "error_code" not in str(NormalForm(name, {}).of(answers))
    return things


def state_of(wire, things):
    readers = "metadata", "fetch", "list_offsets", "describe_configs", "describe_producers", "describe_groups"
    readers += "offset_fetch", "describe_transactions", "describe_acls", "describe_user_scram_credentials"
    readers += ("describe_client_quotas",)
    return [wire.ask(api, **requests_about(things)[api].fields) for api in readers]


def test_every_served_api_has_a_request_that_needs_a_permission():
    requests = requests_about(Things("name"))

    assert requests.keys() == SERVED.keys()
    assert {api for api, request in requests.items() if not request.needs} == _OPEN_TO_ALL


@every_api
def test_it_is_refused_before_authentication(secured, api):
    fields = requests_about(Things("name"))[api].fields
    for version in SERVED[api]:
        with secured.stranger() as wire:
            assert (wire.ask(api, version, **fields) is not None) == (api in _BEFORE_LOGIN)
    if api != "sasl_authenticate":
        with secured.stranger() as wire:
            wire.call("sasl_handshake", mechanism="PLAIN")
            assert wire.ask(api, **fields) is None


@pytest.mark.parametrize("api", [api for api in SERVED if api not in _OPEN_TO_ALL])
def test_it_is_refused_without_each_of_its_permissions_and_served_with_all(secured, api, name):
    with secured.connect() as admin:
        things = make_things(admin, name)
        request, before = requests_about(things)[api], state_of(admin, things)
        for lacking in [*request.needs, None]:
            user = f"{name} without {lacking}"
            subjects = [(*each, None if each[1] == CLUSTER else name) for each in request.needs if each != lacking]
            admin.grant(acl(f"User:{user}", READ, TOPIC, "other"), *(acl(f"User:{user}", *each) for each in subjects))
            with secured.connect(user) as wire:
                if lacking is None:
                    assert state_of(admin, things) == before
                    answer = str(wire.ask(api, **request.fields))
                    assert name in answer if request.only_lists else "AUTHORIZATION_FAILED" not in answer
                    continue
                for version in SERVED[api]:
                    answer = wire.ask(api, version, **request.fields)
                    if request.only_lists or (api == "describe_log_dirs" and "error_code" not in answer):
                        assert name not in str(answer)
                    else:
                        assert f"{_DENIALS[lacking[1]]}_AUTHORIZATION_FAILED" in str(answer)


@pytest.fixture(scope="module")
def tenants(secured):
    owner, spy, control = (secured.connect(tenant=secured.new_tenant()) for _ in range(3))
    with owner, spy, control:
        yield owner, spy, control


@pytest.mark.parametrize("api", [api for api in SERVED if api != "sasl_handshake"])
def test_another_tenant_is_answered_as_if_the_things_did_not_exist(tenants, api, name):
    def answers(wire, things):
        aliases = {things.topic_id: "topic", things.member_id: "member"}
        fields = requests_about(things)[api].fields
        found = [NormalForm(things.name, aliases).of(wire.ask(api, version, **fields)) for version in SERVED[api]]
        return str(found).replace("absent-", "topic-")

    owner, spy, control = tenants
    things = make_things(owner, name)
    before = state_of(owner, things)

    answered = answers(spy, things)

    assert answered == answers(control, Things(name.replace("topic-", "absent-")))
    assert ("CLUSTER_AUTHORIZATION_FAILED" in answered) == requests_about(things)[api].concerns_all_tenants
    assert state_of(owner, things) == before


def test_listings_and_patterns_show_nothing_of_another_tenant(secured, name):
    with secured.connect(tenant=secured.new_tenant()) as owner, secured.connect(tenant=secured.new_tenant()) as spy:
        things = make_things(owner, name)
        joining = requests_about(dataclasses.replace(things, name="group"))["consumer_group_heartbeat"].fields
        listings = {
            "metadata": {"topics": None},
            "describe_topic_partitions": {},
            "list_groups": {},
            "list_transactions": {"transactional_id_pattern": ".*"},
            "offset_fetch": {"groups": [{"group_id": name, "topics": None}]},
            "describe_acls": requests_about(things)["describe_acls"].fields | {"principal_filter": None},
            "describe_user_scram_credentials": {"users": None},
            "describe_client_quotas": {},
            "consumer_group_heartbeat": joining | {"subscribed_topic_names": None, "subscribed_topic_regex": ".*"},
        }

        def shows(wire, api):
            answer = str(wire.ask(api, **listings[api])).replace(f"'group_id': '{name}', 'topics'", "")
            return name in answer or str(things.topic_id) in answer

        assert [api for api in listings if shows(spy, api) or not shows(owner, api)] == []
        assert len({wire.call("metadata", topics=[]).cluster_id for wire in (owner, spy)}) == 2


def test_a_tenant_reaches_neither_the_brokers_settings_nor_the_coordinators_topics(tenants):
    _, spy, _ = tenants

    for broker in "", "1":
        assert error_of(spy.alter(broker, {"log.retention.ms": "1"}, BROKER)) == "CLUSTER_AUTHORIZATION_FAILED"
        described = spy.call("describe_configs", resources=[{"resource_type": BROKER, "resource_name": broker}])
        assert error_of(described.results[0]) == "CLUSTER_AUTHORIZATION_FAILED"
    assert error_of(spy.describe("__consumer_offsets")) == "UNKNOWN_TOPIC_OR_PARTITION"
