from headrace_core.generated.data_plane_pb2 import DescribeReplicasResponse
from operations.monitor.traffic import Survey, Traffic
from tests.operations.images import broker, image_with


def test_a_write_to_a_log_that_retention_had_emptied_counts_only_itself():
    traffic, node = Traffic(), broker(1)

    for clock_s, size, total in (0, 10**9, 10**9), (5, 0, 10**9), (10, 500, 10**9 + 500):
        described = DescribeReplicasResponse()
        described.replicas.add(topic_id=b"orders", size_bytes=size, appended_bytes=total, read_bytes=total)
        traffic.note(Survey(image_with([node], orders=[[1]]), 0, clock_s, {node: described}, {}, {}))

    use = traffic.nodes[1]
    assert (use.write_rate, use.read_rate, use.log_bytes) == (100, 100, 500)
