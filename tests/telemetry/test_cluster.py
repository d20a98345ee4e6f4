"""Traces, metrics and logs of a cluster with a process for each role."""

import json
import re
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.testbed import Headrace, Topics, wait_until
from benchmarks.testbed.collector import Collector, as_dict
from benchmarks.testbed.metrics import scrape, total
from headrace_core.telemetry import metrics
from tests.batches import Record, build_batch
from tests.commands import output_of
from tests.conftest import DISKLESS, SETTINGS
from tests.members import ConsumerMember, GroupWire
from tests.telemetry.watching import PROMPT, Parent, await_span, get, paths, tree
from tests.wire import BROKER, PartitionWire, Wire, error_of

_SETTINGS = SETTINGS | {"logging.format": "json", "tracing.max.traces.per.second": 1000}
_SETTINGS |= {"offsets.topic.num.partitions": 2, "transaction.state.log.num.partitions": 2}
_SETTINGS |= {"monitor.enable": True, "monitor.demotion.enable": False}


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def cluster(collector, tmp_path_factory):
    variables = collector.variables() | PROMPT | {"OTEL_METRIC_EXPORT_INTERVAL": "3000"}
    with Headrace(tmp_path_factory.mktemp("watched") / "data", 3, True, _SETTINGS, variables=variables) as cluster:
        yield cluster
    assert "Traceback" not in cluster.log_text()


@pytest.fixture
def partition(cluster, name):
    Topics(cluster.bootstrap).create(name, 1, 3)
    with PartitionWire(cluster.bootstrap, name) as partition:
        # A follower subscribes a moment after the topic exists, and the first commit shows that both have.
        partition.write(b"first")
        yield partition


def log_lines(cluster):
    return [json.loads(line) for line in cluster.log_text().splitlines()]


def test_a_sampled_record_continues_its_trace_to_every_replica(cluster, collector, partition, name):
    parent = Parent()
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "client.id": "till", "compression.type": "zstd"})
    producer.produce(name, b"private value" * 50, b"private key", headers=[("token", b"private header"), parent.header])
    assert producer.flush(30) == 0

    copy = [("store copy", "data-plane", [])]
    followers = sorted({1, 2, 3} - {partition.state.leader_id})
    append = f"append {name}", "data-plane", [(f"await follower {each}", "data-plane", copy) for each in followers]
    expected = [(f"produce {name}", "gateway", [("acknowledge", "gateway", []), append])]
    wait_until(lambda: tree(collector, parent.trace_id, parent.span_id) == expected, "the whole trace")
    spans = [each for each in collector.spans if each.span.trace_id == parent.trace_id]
    assert {each.process["service.instance.id"] for each in spans} > {"1", "2", "3"}
    assert await_span(collector, f"produce {name}").attributes == {
        "messaging.system": "kafka",
        "messaging.operation.name": "produce",
        "messaging.operation.type": "send",
        "messaging.destination.name": name,
        "messaging.destination.partition.id": "0",
        "messaging.kafka.offset": 1,
        "messaging.batch.message_count": 1,
        "messaging.client.id": "till",
        "client.address": "127.0.0.1",
    }
    assert "private" not in repr(collector.spans) + cluster.log_text()


@pytest.mark.parametrize("is_from_leader", [True, False])
def test_a_fetch_links_to_the_traces_of_what_it_returns(cluster, collector, partition, name, is_from_leader):
    earlier, later = Parent(), Parent()
    for parent in earlier, later:
        partition.produce(build_batch([Record(b"paid", headers=(parent.header,))]))
    broker_id = partition.state.leader_id if is_from_leader else partition.state.replica_nodes[1]

    with PartitionWire(cluster.bootstrap, name, broker_id=broker_id) as replica:
        wait_until(lambda: replica.fetch(2).records, "the second batch")

    fetch = await_span(
        collector, "fetch", lambda each: any(link.trace_id == later.trace_id for link in each.span.links)
    )
    assert len(fetch.span.links) == 1
    assert fetch.span.trace_id != later.trace_id


def test_only_a_valid_sampled_header_is_followed(collector, partition, name):
    unsampled, misnamed, sampled = Parent("00"), Parent(), Parent("03")
    headers = [unsampled.header, ("traceparenz", misnamed.header[1]), ("traceparent", None)]
    headers += [("traceparent", b"\xff" * 55), ("traceparent", b"00-" + b"0" * 32 + b"-" + b"0" * 16 + b"-01")]
    for header in headers:
        assert error_of(partition.produce(build_batch([Record(b"plain", headers=(header,))]))) == "NONE"
    partition.produce(
        build_batch([Record(b"plain", headers=(unsampled.header,)), Record(b"", headers=(sampled.header,))])
    )

    await_span(collector, f"produce {name}", lambda each: each.span.trace_id == sampled.trace_id)
    assert sum(each.span.name == f"produce {name}" for each in collector.spans) == 1


def test_a_refused_batch_shows_its_error_in_spans_and_metrics(cluster, collector, partition, name):
    before = total(cluster, "headrace_request_errors_total", api="Produce", error="OUT_OF_ORDER_SEQUENCE_NUMBER") or 0
    record = Record(b"early", headers=(Parent().header,))
    partition.produce(build_batch([record], producer_id=partition.producer_id(), producer_epoch=0, base_sequence=5))

    for span_name in f"produce {name}", f"append {name}":
        assert await_span(collector, span_name).attributes["error.type"] == "OUT_OF_ORDER_SEQUENCE_NUMBER"
    assert (
        total(cluster, "headrace_request_errors_total", api="Produce", error="OUT_OF_ORDER_SEQUENCE_NUMBER")
        == before + 1
    )


def test_a_commit_is_traced_through_its_decision_and_its_markers(cluster, collector, partition, name):
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "transactional.id": name})
    consumer = Consumer({"bootstrap.servers": cluster.bootstrap, "group.id": name})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(name, b"paid")
    producer.send_offsets_to_transaction([TopicPartition(name, 0, 1)], consumer.consumer_group_metadata(), 30)
    consumer.close()
    assert total(cluster, "headrace_transactions_open") == 1
    assert total(cluster, "headrace_transactions_oldest_age_seconds") > 0

    producer.commit_transaction(30)

    trace_id = await_span(collector, "EndTxn", lambda each: name in each.attributes.values()).span.trace_id
    call = "EndTxn > txn-coordinator call"
    expected = {
        f"{call} > append __transaction_state",
        f"{call} > follow-up > append {name}",
        f"{call} > follow-up > group-coordinator call > append __group_state",
    }
    wait_until(lambda: paths(tree(collector, trace_id)) >= expected, "the whole trace")
    wait_until(lambda: total(cluster, "headrace_transactions_open") == 0, "the transaction to end")


def test_a_rebalance_is_traced_with_its_trigger_and_its_moves(cluster, collector, partition, name):
    with ConsumerMember(cluster.bootstrap, name) as member:
        member.join(name)
        wait_until(member.acknowledge, "an assignment")

    rebalance = await_span(collector, "rebalance", lambda each: name in each.attributes.values())
    assert rebalance.attributes["headrace.rebalance.trigger"] == "member_joined"
    assert [as_dict(each.attributes)["headrace.rebalance.to"] for each in rebalance.span.events] == [member.member_id]


def test_an_admin_change_is_traced_through_its_raft_commit(cluster, collector, partition, name):
    with Wire(cluster.bootstrap) as wire:
        wire.alter(name, {"min.insync.replicas": "1", "retention.ms": "987654321"})

    trace_id = await_span(collector, "IncrementalAlterConfigs").span.trace_id
    decision = "decide: request", "controller", [("raft commit", "controller", [])]
    call = "headrace.v1.ControllerService/AlterConfigs", "controller", [decision]
    wait_until(lambda: tree(collector, trace_id) == [("IncrementalAlterConfigs", "gateway", [call])], "the whole trace")
    assert "987654321" not in repr([each.attributes for each in collector.spans])


def test_traffic_and_lag_are_counted_by_topic_until_it_is_deleted(cluster, partition, name):
    partition.write(b"second", b"third")
    stored_bytes = len(partition.fetch(0).records)
    group_id = f'{name} "quoted"\n'
    with GroupWire(cluster.bootstrap, group_id) as group:
        assert group.commit(name, 1) == "NONE"

    assert total(cluster, "headrace_topic_produced_records_total", topic=name) == 3
    assert total(cluster, "headrace_topic_produced_bytes_total", topic=name) == stored_bytes
    assert total(cluster, "headrace_topic_fetched_bytes_total", topic=name) == stored_bytes
    assert total(cluster, "headrace_group_lag", topic=name, group=group_id) == 2
    assert total(cluster, "headrace_request_duration_seconds_count", api="OffsetCommit") >= 1

    partition.call("delete_topics", topics=[{"name": name}], timeout=20_000)
    wait_until(lambda: name not in {each.labels.get("topic") for each in scrape(cluster)}, "its series to end")


def meet_quotas(cluster, partition):
    """Some series begin only with their first event."""
    of_tenant = ("--tenant", "default", "--dir", cluster.directory)
    assert error_of(partition.alter("", {"quota.broker.write.bytes.per.second": str(10**12)}, BROKER)) == "NONE"
    output_of("quota", "set", "request_percentage=0.0001", "--client-id", "held", *of_tenant)
    output_of("quota", "set", "max_producer_ids=1", *of_tenant)
    with Wire(cluster.bootstrap) as wire:
        wait_until(lambda: error_of(wire.call("init_producer_id")) == "POLICY_VIOLATION", "a refusal")
        wire.client_id = "held"
        wait_until(lambda: wire.call("metadata", topics=[]).throttle_time, "a delay")
    output_of("quota", "remove", "max_producer_ids", *of_tenant)


def test_every_metric_is_exported_both_ways_and_documented(cluster, collector, partition, name):
    meet_quotas(cluster, partition)
    with PartitionWire.created(cluster.bootstrap, f"{name}-diskless", configs=DISKLESS) as diskless:
        diskless.write(b"uploaded")
        diskless.call("delete_topics", topics=[{"name": diskless.topic}], timeout=20_000)
    partition.fetch(5)
    with GroupWire(cluster.bootstrap, name) as group:
        group.commit(name, 0)
    names = {each.name for each in vars(metrics).values() if isinstance(each, metrics.Instrument)}

    wait_until(lambda: {metric for _, metric in list(collector.metrics)} == names, "every metric over OTLP")
    scraped = {re.sub("_(bucket|sum|count)$", "", each.name) for each in scrape(cluster)}
    documented = re.findall(r"`(headrace_\w+)`", (Path(__file__).parents[2] / "docs/telemetry.md").read_text())
    assert {each for each in scraped if each.startswith("headrace_")} == set(documented)
    assert len(set(documented)) == len(names)
    assert collector.metrics["1", "headrace.event_loop.delay"].histogram.data_points[0].count > 0


def test_a_dead_broker_shows_in_an_election_trace_the_log_and_the_gauges(cluster, collector, partition):
    assert total(cluster, "headrace_partitions_under_replicated") == 0
    victim = f"data-plane-{partition.state.leader_id}"

    cluster.kill(victim)

    election = await_span(collector, "decide: process gone")
    assert election.attributes["headrace.leaders_elected"] > 0
    (line,) = [each for each in log_lines(cluster) if each.get("span_id") == election.span.span_id.hex()]
    assert (line["level"], line["trace_id"]) == ("INFO", election.span.trace_id.hex())
    assert total(cluster, "headrace_partitions_under_replicated") == total(cluster, "headrace_partitions")
    assert total(cluster, "headrace_nodes", role="data-plane", state="fenced") == 1
    assert total(cluster, "headrace_elections_total", kind="clean") >= election.attributes["headrace.leaders_elected"]
    assert total(cluster, "headrace_isr_changes_total", change="left") > 0
    assert total(cluster, "headrace_partitions_offline") == 0
    cluster.restart(victim)
    cluster.wait_until_healthy()
    assert total(cluster, "headrace_isr_changes_total", change="joined") > 0


def test_a_quorum_election_is_traced_and_a_controller_without_a_leader_is_unready(cluster, collector):
    leader = cluster.leading_controller()
    term = total(cluster, "headrace_quorum_term")

    cluster.kill(leader.name)
    await_span(collector, "quorum election", lambda each: each.attributes["headrace.raft.term"] > term)
    cluster.kill(cluster.leading_controller().name)

    (last,) = [each for each in cluster.processes if "controller" in each.roles and each.pid in cluster.pids]
    wait_until(lambda: get(f"{last.monitoring}/readyz") == (503, "The quorum has no leader.\n"), "it to notice")
    assert get(f"{last.monitoring}/healthz")[0] == 200
    assert {get(f"{each.monitoring}/readyz")[0] for each in cluster.processes if "controller" not in each.roles} == {
        200
    }
