"""What the operator allows a tenant as a whole."""

import pytest

from benchmarks.testbed import wait_until
from tests.commands import output_of
from tests.members import subscription
from tests.quotas.tenants import TOPIC, delay_s
from tests.security.requests import entity, quota_change
from tests.transactions import retried
from tests.wire import error_of


def test_ingress_and_egress_are_metered_and_limited_over_all_users(cluster, tenant):
    tenant.create_topic()
    writer, reader = tenant.leader(1), tenant.leader(3)
    tenant.limit(producer_byte_rate=100, consumer_byte_rate=100)

    assert [writer.write(100_000), tenant.delay_of_a_newcomer_s(user=2)] == pytest.approx([1000, 1000], abs=30)
    size, _ = reader.fetch()
    assert reader.fetch() == (0, pytest.approx(1000, abs=30))

    assert tenant.metric("produced_bytes_total") == pytest.approx(100_000, abs=500)
    assert tenant.metric("fetched_bytes_total") == size
    assert tenant.metric("throttled_seconds_total", quota="producer_byte_rate", scope="tenant") > 1900
    with cluster.new_tenant() as other:
        other.create_topic()
        assert other.leader().write(100_000) == 0


def test_a_tenant_in_debt_cannot_write_by_reconnecting_but_can_do_all_else(tenant):
    tenant.create_topic()
    tenant.limit(producer_byte_rate=100)
    tenant.leader().write(100_000)

    assert tenant.delay_of_a_newcomer_s() == pytest.approx(1000, abs=30)
    assert tenant.leader().end_offset() == 1


def test_a_topic_is_not_created_automatically_over_the_quota(tenant):
    tenant.limit(controller_mutation_rate=0.01)
    assert error_of(tenant.connect().create("first")) == "NONE"

    asked = tenant.connect().call("metadata", topics=[{"name": "second"}], allow_auto_topic_creation=True)

    assert (error_of(asked.topics[0]), delay_s(asked) > 0) == ("LEADER_NOT_AVAILABLE", True)
    assert [each.name for each in tenant.connect().call("metadata", topics=None).topics] == ["first"]


def test_a_deleted_tenant_leaves_the_metrics(cluster, tenant):
    tenant.connect().addresses()
    assert tenant.metric("connections") == 1

    output_of("tenant", "delete", tenant.name, "--dir", cluster.directory)

    wait_until(lambda: tenant.metric("connections") is None, "its metrics to go")


def test_request_time_and_topic_operations_are_limited(tenant):
    tenant.limit(controller_mutation_rate=0.01)
    assert [error_of(tenant.connect(user).create(f"of-{user}")) for user in (1, 2)] == [
        "NONE",
        "THROTTLING_QUOTA_EXCEEDED",
    ]
    wire = tenant.connect()

    tenant.limit(request_percentage=0.01)

    wait_until(lambda: delay_s(wire.call("metadata", topics=None)) > 0, "a delay")
    assert tenant.metric("request_time_seconds_total") > 0


def test_partitions_are_counted_over_creation_growth_and_deletion(tenant):
    tenant.limit(max_partitions=4)
    wire = tenant.connect()

    assert [error_of(wire.create(each, 3)) for each in "ab"] == ["NONE", "POLICY_VIOLATION"]
    (grown,) = wire.call("create_partitions", topics=[{"name": "a", "count": 5}]).results
    assert grown.error_message == "The tenant may have 4 partitions, and has 3."
    wire.call("delete_topics", topics=[{"name": "a"}])

    assert error_of(wire.create("b", 4)) == "NONE"


def test_a_connection_over_the_limit_is_closed_until_another_leaves(tenant):
    tenant.limit(max_connections=1)
    (first := tenant.connect()).addresses()

    assert tenant.connect().read_frame() == b""
    assert tenant.metric("refusals_total", quota="max_connections") == 1
    first.close()

    wait_until(lambda: tenant.metric("connections") == 0, "the first to be gone")
    assert tenant.connect().addresses()


def test_a_group_over_the_limit_is_refused_until_another_is_deleted(tenant):
    tenant.create_topic()
    tenant.limit(max_groups=1)
    wire = tenant.leader()

    def commit(group):
        fields = {
            "group_id": group,
            "generation_id_or_member_epoch": -1,
            "topics": [{"name": TOPIC, "partitions": [{}]}],
        }
        return error_of(retried(lambda: wire.call("offset_commit", **fields).topics[0].partitions[0]))

    assert [commit("first"), commit("second"), commit("first")] == ["NONE", "POLICY_VIOLATION", "NONE"]
    protocols = [{"name": "range", "metadata": subscription(TOPIC)}]
    joined = wire.call("join_group", group_id="second", protocol_type="consumer", protocols=protocols)
    assert error_of(joined) == "POLICY_VIOLATION"
    wire.call("delete_groups", groups_names=["first"])

    assert commit("second") == "NONE"


def test_a_producer_over_the_limit_is_refused_whether_its_id_is_given_or_made_up(tenant):
    tenant.create_topic()
    tenant.limit(max_producer_ids=2)
    wire = tenant.leader()

    def write_as(producer_id):
        response = wire.produce(1, producer_id=producer_id, producer_epoch=0, base_sequence=0)
        return error_of(response.responses[0].partition_responses[0])

    known = wire.producer_id()
    for _ in range(2):
        assert error_of(retried(lambda: wire.call("init_producer_id", transactional_id="same"))) == "NONE"

    assert error_of(wire.call("init_producer_id")) == "POLICY_VIOLATION"
    assert [write_as(known), write_as(10**12)] == ["NONE", "POLICY_VIOLATION"]


def test_a_tenant_neither_sees_nor_changes_its_own_limits_or_those_of_addresses(tenant):
    tenant.limit(producer_byte_rate=1000)
    wire = tenant.connect()
    changes = [quota_change([], producer_byte_rate=None), quota_change(entity(ip=None), connection_creation_rate=1)]

    results = wire.call("alter_client_quotas", entries=changes).entries

    assert list(map(error_of, results)) == ["INVALID_REQUEST", "CLUSTER_AUTHORIZATION_FAILED"]
    assert wire.call("describe_client_quotas").entries == ()
