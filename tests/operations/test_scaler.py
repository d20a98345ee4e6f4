import shlex
import sys
from dataclasses import replace
from types import SimpleNamespace

from headrace.sources import validate
from headrace_core.generated.controller_pb2 import DrainStep
from headrace_core.generated.operations_pb2 import Capacity
from headrace_core.metadata.tenants import Tenant
from operations.capacity.scaler import Scaler
from operations.capacity.steps import Step, can_count_brokers, gateways_to_run, step_of_brokers
from operations.monitor.traffic import Traffic
from tests.operations.images import broker, image_with

START, UNDO, FORGET = DrainStep.DRAIN_STEP_START, DrainStep.DRAIN_STEP_UNDO, DrainStep.DRAIN_STEP_FORGET


def with_last(replicas=(1,), **conditions):
    return image_with([broker(1), broker(2, **conditions)], orders=[replicas])


def scaler_with(image, told, status=0):
    """Its hook notes the brokers that it is asked for in the file `told`."""
    script = f"import sys; open(sys.argv[1], 'a').write(sys.argv[3]); sys.exit({status})"
    settings = validate({"capacity.hook": shlex.join([sys.executable, "-Sc", script, str(told)])})

    async def steer(request):
        helm.drains.append(request.drain.step)

    helm = SimpleNamespace(image=image, settings=settings, steer=steer, clock=lambda: 0, drains=[])
    scaler = Scaler(helm, Traffic())
    scaler.capacity = Capacity(brokers_needed=1)
    return scaler, helm


def test_the_last_broker_is_drained_and_is_stopped_only_when_it_is_empty():
    assert step_of_brokers(with_last([2]), 1, 9, None) == Step(2, START)
    assert step_of_brokers(with_last([2], draining=True), 1, 9, 2) == Step(2)
    assert step_of_brokers(with_last(draining=True), 1, 9, 2) == Step(1)


def test_a_voter_a_broker_that_is_down_and_one_that_a_tenant_is_confined_to_stay():
    image = with_last()
    confined = replace(image, tenants=image.tenants.insert("acme", Tenant(broker_ids=frozenset({2}))))

    for each in with_last(roles=("controller", "data-plane")), with_last(fenced=True), confined:
        assert step_of_brokers(each, 1, 9, None) == Step(2)


def test_a_need_that_returns_undoes_its_own_drain_or_ends_it_but_leaves_that_of_another():
    assert step_of_brokers(with_last([2], draining=True), 2, 9, 2) == Step(2, UNDO)
    assert step_of_brokers(with_last(draining=True), 2, 9, 2) == Step(1)
    assert step_of_brokers(with_last(draining=True), 2, 9, None) == Step(3)
    assert step_of_brokers(with_last(draining=True), 2, 2, None) == Step(2)


def test_brokers_whose_ids_have_a_gap_cannot_be_told_by_their_count():
    images = (image_with(map(broker, ids)) for ids in ([0, 1, 2], [1, 2, 4], []))

    assert list(map(can_count_brokers, images)) == [True, False, False]


def test_no_gateway_is_stopped_that_is_a_broker_too():
    both, alone = ("data-plane", "gateway"), ("gateway",)
    image = image_with([broker(1, roles=both), broker(2, roles=both), broker(3, roles=alone)])

    assert [gateways_to_run(image, needed) for needed in (1, 2, 4)] == [3, 2, 4]


async def test_a_drained_broker_that_has_ended_by_itself_is_forgotten_only_once_the_hook_knows(tmp_path):
    for status, drains in (0, [FORGET]), (1, []):
        scaler, helm = scaler_with(with_last(draining=True, fenced=True), told := tmp_path / str(status), status)

        await scaler.step()

        assert (told.read_text(), helm.drains) == ("1", drains)


async def test_a_later_drain_by_hand_of_a_broker_that_it_once_drained_is_not_undone(tmp_path):
    scaler, helm = scaler_with(with_last([2]), tmp_path / "told")
    await scaler.step()
    scaler.capacity.brokers_needed = 2

    for draining in True, False, True:
        helm.image = with_last([2], draining=draining)
        await scaler.step()

    assert helm.drains == [START, UNDO]
