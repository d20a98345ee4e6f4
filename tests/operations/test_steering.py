from dataclasses import replace

import pytest

from headrace.sources import validate
from headrace_core.configs import Configs
from headrace_core.errors import Refusal
from headrace_core.generated.controller_pb2 import Demotion, PartitionId, PlannedMove, Rearrangement, SteerRequest
from headrace_core.metadata.changes import apply_records
from metadata_quorum.rules.elections import decide_elect_preferred
from metadata_quorum.rules.steering import decide_steer
from operations.balancer.planner import Planner
from operations.monitor.traffic import PartitionUse
from tests.operations.images import broker, image_with, in_turns

CONFIGS = Configs(validate({}))
NODES = [broker(number, roles=("data-plane", "operations")) for number in (1, 2, 3)]
IMAGE = image_with(NODES, orders=in_turns([1, 2, 3], 6, 3), lone=[[1]])


def steered(image, node_epoch=1, **change):
    records = decide_steer(image, CONFIGS, SteerRequest(node_epoch=node_epoch, **change)).records
    return apply_records(image, records, 0, b"")[0]


def leaders(image, topic=b"orders"):
    return [each.leader for each in image.topics[topic].partitions]


def test_only_the_instance_that_has_been_live_the_longest_may_steer():
    without_first = replace(IMAGE, nodes={**IMAGE.nodes, 1: replace(NODES[0], fenced=True)})
    demotion = Demotion(broker_id=3, broker_epoch=3, demoted=True)

    with_first_back = replace(IMAGE, nodes={**IMAGE.nodes, 1: replace(NODES[0], live_from=9)})

    for image, deposed in (IMAGE, 2), (without_first, 1), (with_first_back, 1):
        with pytest.raises(Refusal, match="has taken over"):
            steered(image, deposed, demotion=demotion)
    assert steered(without_first, 2, demotion=demotion).nodes[3].demoted


def test_a_demoted_broker_leads_only_what_no_other_can_until_it_is_restored():
    demoted = steered(IMAGE, demotion=Demotion(broker_id=1, broker_epoch=1, demoted=True))

    assert (sorted(leaders(demoted)), leaders(demoted, b"lone")) == ([2, 2, 2, 3, 3, 3], [1])
    (outcome,) = decide_elect_preferred(demoted, CONFIGS, [PartitionId(topic_id=b"orders")]).reply
    assert outcome.error_message == "The preferred replica is demoted."
    assert leaders(steered(demoted, demotion=Demotion(broker_id=1, broker_epoch=1))) == leaders(IMAGE)


def test_a_move_that_was_planned_for_other_replicas_is_passed_over():
    moves = [
        PlannedMove(topic_id=b"orders", partition=index, old_replicas=[1, 2, 3], new_replicas=[3, 1, 2])
        for index in (0, 1, 99)
    ]

    assert leaders(steered(IMAGE, rearrangement=Rearrangement(moves=moves)))[:2] == [3, 2]


def test_a_draining_replica_that_stays_holds_up_no_move_but_none_is_added():
    brokers = [NODES[0], broker(2, draining=True), broker(3, draining=True), broker(4)]
    image = image_with(brokers, orders=[[2, 3], [2, 1], [1, 4], [1, 4]])
    moves = [
        PlannedMove(topic_id=b"orders", partition=index, old_replicas=old.replicas, new_replicas=new)
        for index, (old, new) in enumerate(
            zip(image.topics[b"orders"].partitions, [[4, 3], [1, 2], [1, 2], [4, 4]], strict=True)
        )
    ]

    after = steered(image, rearrangement=Rearrangement(moves=moves))

    assert [each.target for each in after.topics[b"orders"].partitions] == [(4, 3), (1, 2), (1, 4), (1, 4)]


def test_after_a_restart_the_balancer_gives_a_broker_its_leaderships_back():
    away = steered(IMAGE, demotion=Demotion(broker_id=1, broker_epoch=1, demoted=True))
    image = replace(away, nodes=IMAGE.nodes)

    def plan(image):
        return [each.move for each in Planner(image, PartitionUse(), 1, set()).plan()]

    after = steered(image, rearrangement=Rearrangement(moves=plan(image)))

    assert (leaders(after), plan(after)) == (leaders(IMAGE), [])
