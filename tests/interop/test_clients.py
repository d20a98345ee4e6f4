"""Unmodified Kafka clients write records and read them back."""

import uuid

import pytest

from benchmarks.testbed import Topics
from tests.interop.clients import CODECS
from tests.interop.samples import assert_same_records, now_ms, records_for, stored_codecs


@pytest.fixture(scope="module")
def topics(any_cluster):
    return Topics(any_cluster.bootstrap)


@pytest.fixture
def topic(topics):
    name = f"interop-{uuid.uuid4().hex[:8]}"
    topics.create(name)
    yield name
    topics.delete(name)


@pytest.fixture(scope="module")
def mixed_topic(any_cluster, topics, clients):
    """A topic that every client has written to, each with another codec; what they sent; and when they began."""
    name, sent, since_ms = f"mixed-{uuid.uuid4().hex[:8]}", [], now_ms()
    topics.create(name)
    for writer, codec in zip(clients.values(), CODECS, strict=True):
        records = records_for(writer)
        writer.produce(any_cluster.bootstrap, name, records, codec)
        sent += records
    yield name, sent, since_ms
    topics.delete(name)


@pytest.mark.parametrize("codec", CODECS)
def test_records_are_stored_in_the_clients_codec_and_read_back_unchanged(any_cluster, topics, topic, client, codec):
    since_ms, sent = now_ms(), records_for(client)

    client.produce(any_cluster.bootstrap, topic, sent, codec)

    assert topics.end_offsets(topic, partitions=1) == [len(sent)]
    assert stored_codecs(any_cluster, topic) == {codec}
    assert_same_records(client.consume(any_cluster.bootstrap, topic, len(sent)), sent, since_ms)


def test_a_client_reads_what_all_of_the_others_wrote(any_cluster, mixed_topic, client):
    topic, sent, since_ms = mixed_topic

    assert_same_records(client.consume(any_cluster.bootstrap, topic, len(sent)), sent, since_ms)
