import pytest
from kafka.protocol import consumer, producer
from kafka.protocol import metadata as cluster

from gateway.protocol.generated import api_versions, fetch, metadata
from gateway.protocol.message import write_response
from headrace_core.buffers import join_chunks
from tests.gateway.protocol.oracle import read_request


def read(api, request):
    request.with_header(correlation_id=11, client_id="kafka-python")
    header, body = read_request(api, request.API_VERSION, bytes(request.encode(header=True)))
    assert (header.correlation_id, header.client_id) == (11, "kafka-python")
    return body


def decode(their_class, response, version):
    frame = join_chunks(write_response(11, response, version).frame())
    return their_class.decode(frame, version=version, header=True, framed=True)


@pytest.mark.parametrize("version", [3, 8, 9])
def test_its_produce_request_is_understood(version):
    topic = producer.ProduceRequest.TopicProduceData
    partitions = [topic.PartitionProduceData(index=4, records=b"batch")]
    sent = producer.ProduceRequest(
        version=version,
        transactional_id=None,
        acks=-1,
        timeout_ms=1500,
        topic_data=[topic(name="orders", partition_data=partitions)],
    )

    request = read("produce", sent)

    assert (request.transactional_id, request.acks, request.timeout_ms) == (None, -1, 1500)
    assert [
        (topic.name, partition.index, bytes(partition.records.view))
        for topic in request.topic_data
        for partition in topic.partition_data
    ] == [("orders", 4, b"batch")]


@pytest.mark.parametrize("version", [1, 9, 12])
@pytest.mark.parametrize("topics", [None, []])
def test_its_request_for_all_topics_differs_from_one_for_none(version, topics):
    assert read("metadata", cluster.MetadataRequest(version=version, topics=topics)).topics == topics


@pytest.mark.parametrize("version", [4, 11, 12])
def test_it_understands_our_fetch_response(version):
    aborted = fetch.AbortedTransaction(producer_id=2**40, first_offset=5)
    partition = fetch.PartitionData(high_watermark=9, aborted_transactions=[aborted], records=memoryview(b"batch"))
    response = fetch.FetchResponse(responses=[fetch.FetchableTopicResponse(topic="orders", partitions=[partition])])

    (topic,) = decode(consumer.FetchResponse, response, version).responses

    (seen,) = topic.partitions
    assert (topic.topic, seen.high_watermark, bytes(seen.records)) == ("orders", 9, b"batch")
    assert [(each.producer_id, each.first_offset) for each in seen.aborted_transactions] == [(2**40, 5)]


@pytest.mark.parametrize("version", [1, 8, 12])
def test_it_understands_our_metadata_response(version):
    partition = metadata.MetadataResponsePartition(leader_id=2, replica_nodes=[2, 3], isr_nodes=[2])
    response = metadata.MetadataResponse(
        brokers=[metadata.MetadataResponseBroker(node_id=2, host="broker-2", port=9093)],
        topics=[metadata.MetadataResponseTopic(name="orders", partitions=[partition])],
    )

    seen = decode(cluster.MetadataResponse, response, version)

    assert [(broker.host, broker.port, broker.rack) for broker in seen.brokers] == [("broker-2", 9093, None)]
    assert seen.controller_id == -1
    assert [(each.replica_nodes, each.isr_nodes) for each in seen.topics[0].partitions] == [([2, 3], [2])]


@pytest.mark.parametrize("version", [0, 3, 4])
def test_it_understands_our_api_versions_response(version):
    response = api_versions.ApiVersionsResponse(api_keys=[api_versions.ApiVersion(api_key=1, max_version=18)])

    seen = decode(cluster.ApiVersionsResponse, response, version)

    assert [(each.api_key, each.min_version, each.max_version) for each in seen.api_keys] == [(1, 0, 18)]
