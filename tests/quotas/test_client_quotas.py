"""Quotas of users and client ids. A newcomer has ten seconds of its rate in hand, as in Kafka."""

import time

import confluent_kafka
import pytest

from benchmarks.testbed import wait_until
from tests.quotas.tenants import delay_s
from tests.security.requests import entity
from tests.wire import Wire, error_of


def test_the_most_specific_of_the_eight_levels_applies(tenant):
    tenant.create_topic()
    levels = [
        entity(user=user, **client)
        for user in ("u2", None)
        for client in ({"client_id": "app"}, {"client_id": None}, {})
    ]
    levels += [entity(client_id="app"), entity(client_id=None)]

    for level in reversed(levels):  # Each overrules all before it, whether it allows more or less.
        for rate, is_held in (1, True), (10**9, False):
            tenant.set_quota(level, producer_byte_rate=rate)
            assert (tenant.leader(2, "app").write(100) > 0) == is_held, level


def test_a_quota_is_shared_by_all_that_it_names_and_by_nobody_else(cluster, tenant):
    with cluster.new_tenant() as other:
        for each in tenant, other:
            each.create_topic()
        tenant.set_quota(entity(user="u2"), producer_byte_rate=100)

        assert tenant.leader(2, "first").write(100_000) == pytest.approx(990, abs=5)
        assert tenant.leader(2, "second").write(100_000) == pytest.approx(1990, abs=10)
        assert [tenant.leader(3).write(100_000), other.leader(2).write(100_000)] == [0, 0]


def test_the_answer_tells_the_delay_and_a_client_that_ignores_it_is_not_heard_until_it_ends(tenant):
    tenant.create_topic()
    wire = tenant.leader()
    tenant.set_quota(entity(user="u1"), producer_byte_rate=10_000)

    began_s = time.monotonic()
    told_s = wire.write(105_000)
    wire.end_offset()

    assert time.monotonic() - began_s >= told_s - 0.002 > 0.4
    assert tenant.metric("throttled_seconds_total", quota="producer_byte_rate", scope="client") >= told_s - 0.002


def test_a_removed_quota_no_longer_applies_to_an_open_connection(tenant):
    tenant.create_topic()
    tenant.set_quota(entity(user=None), producer_byte_rate=1000)
    wire = tenant.leader()
    assert wire.write(1) == 0

    tenant.set_quota(entity(user=None), producer_byte_rate=None)

    assert wire.write(100_000) == 0


def test_a_fetch_over_the_quota_gets_the_delay_and_no_data_until_that_has_passed(tenant):
    tenant.create_topic()
    wire = tenant.leader()
    wire.write(105_000)
    tenant.set_quota(entity(client_id="wire"), consumer_byte_rate=10_000)

    (first, _), (second, told_s) = wire.fetch(), wire.fetch()

    assert (first > 105_000, second, told_s > 0) == (True, 0, True)
    wait_until(lambda: wire.fetch()[0] == first, "data again")


def test_request_time_is_charged_and_its_delay_is_at_most_one_window(tenant):
    tenant.set_quota(entity(client_id="busy"), request_percentage=0.0001)
    wire, delays_s = tenant.connect(client_id="busy"), []

    wait_until(lambda: delays_s.append(delay_s(wire.call("metadata", topics=[]))) or delays_s[-1], "a delay")

    assert delays_s[-1] <= 1


def test_topic_operations_over_the_quota_are_refused_or_for_an_old_client_delayed(tenant):
    tenant.set_quota(entity(user="u1"), controller_mutation_rate=0.01)
    wanted = {"num_partitions": 3, "replication_factor": 1}
    assert error_of(tenant.connect().create("not legal!", 3)) == "INVALID_TOPIC_EXCEPTION"

    created = tenant.connect().call("create_topics", topics=[wanted | {"name": each} for each in "ab"])
    grown = tenant.connect().call("create_partitions", topics=[{"name": "a", "count": 4}])
    deleted = tenant.connect().call("delete_topics", topics=[{"name": "a"}])
    old = tenant.connect().call("create_topics", 5, topics=[wanted | {"name": "c"}])

    results = *created.topics, *grown.results, *deleted.responses, *old.topics
    assert list(map(error_of, results)) == ["NONE", *["THROTTLING_QUOTA_EXCEEDED"] * 3, "NONE"]
    assert [delay_s(created), delay_s(old)] == pytest.approx([289, 589], abs=30)
    assert tenant.metric("mutations_total") == 6


def test_a_refused_operation_that_crowded_out_another_causes_no_delay(tenant):
    tenant.set_quota(entity(user="u1"), controller_mutation_rate=0.01)
    topics = [{"name": each, "num_partitions": 3, "replication_factor": 1} for each in ("not legal!", "b")]

    created = tenant.connect().call("create_topics", topics=topics)

    assert (error_of(created.topics[0]), delay_s(created)) == ("INVALID_TOPIC_EXCEPTION", 0)


def test_a_real_client_hears_of_the_delay_and_loses_nothing(cluster, name):
    heard, outcomes = [], []
    with Wire(cluster.bootstrap) as wire:
        wire.create(name)
        change = {"entity": entity(client_id=name), "ops": [{"key": "producer_byte_rate", "value": 20_000.0}]}
        wire.call("alter_client_quotas", entries=[change])
    config = {"bootstrap.servers": cluster.bootstrap, "client.id": name, "throttle_cb": heard.append}
    producer = confluent_kafka.Producer(config | {"on_delivery": lambda error, _: outcomes.append(error)})

    for size in 210_000, 1:
        producer.produce(name, bytes(size))
        producer.flush(30)

    assert outcomes == [None, None]
    assert heard[0].throttle_time > 0
