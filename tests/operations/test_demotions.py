from types import SimpleNamespace

import pytest

from headrace.sources import validate
from headrace_core.generated.node_pb2 import MeasureLoadResponse
from operations.monitor.demotions import Demotions
from tests.operations.images import broker, image_with

BROKERS = [broker(number) for number in (1, 2, 3)]


@pytest.mark.parametrize(
    ("own", "expected"),
    [(BROKERS[0], [1, 2, 3]), (broker(4, roles=("operations",)), [1, 2, 3, 4])],
    ids=["in a broker", "apart"],
)
async def test_a_check_asks_each_broker_and_the_monitors_own_process_once(own, expected):
    asked = []

    async def ask(node, method, request):
        asked.append(node.id)
        return MeasureLoadResponse()

    helm = SimpleNamespace(image=image_with([*BROKERS, own]), own=own, settings=validate({}), clock=lambda: 0, ask=ask)

    await Demotions(helm).check()

    assert sorted(asked) == expected
