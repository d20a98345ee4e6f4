from headrace_core.broker.descriptions import describe_replicas
from headrace_core.errors import Unavailable
from headrace_core.generated.data_plane_pb2 import DescribeReplicasResponse
from headrace_core.metadata.image import Node


class Brokers:
    def __init__(self, epochs_by_address):
        self._epochs = epochs_by_address

    async def call(self, address, method, request, timeout_ms):
        if address not in self._epochs:
            raise Unavailable(f"nothing listens at {address}")
        return DescribeReplicasResponse(broker_epoch=self._epochs[address])


def broker(broker_id, address, epoch):
    return Node(broker_id, epoch, b"", ("data-plane",), address, rack="", listeners=(), slot=broker_id, fenced=False)


async def test_a_broker_that_is_silent_or_has_started_again_is_left_out():
    well, restarted, silent = broker(1, "a:1", epoch=5), broker(2, "b:1", epoch=6), broker(3, "c:1", epoch=7)

    described = await describe_replicas(Brokers({"a:1": 5, "b:1": 9}), [well, restarted, silent], timeout_ms=100)

    assert list(described) == [well]
