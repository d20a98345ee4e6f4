"""What a test can see of a cluster's store, and requests for several partitions."""

from tests.wire import error_of


def objects(cluster):
    """obstore writes each under a name with `#` first."""
    return {path for path in cluster.directory.glob("objects/*/*/*") if "#" not in path.name}


def send(wire, batches, **fields):
    """`batches` has pairs of a partition, which is a topic and an index, and a batch."""
    data = [
        {"name": topic, "partition_data": [{"index": index, "records": batch}]} for (topic, index), batch in batches
    ]
    wire.send("produce", acks=-1, topic_data=data, **fields)


def errors(wire):
    return [error_of(each.partition_responses[0]) for each in wire.receive().responses]
