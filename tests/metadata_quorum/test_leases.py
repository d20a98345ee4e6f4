from collections import Counter

import pytest

from headrace_core.generated.controller_pb2 import LeaseGatewayRequest, ReportClientsRequest
from metadata_quorum import leases
from metadata_quorum.leases import LeaseBoard

LEASE_S = 60
THREE, FOUR = [1, 2, 3], [1, 2, 3, 4]


class Desk:
    def __init__(self):
        self.now_s = 0.0
        self.board = LeaseBoard(lambda: self.now_s)

    def lease(self, client, candidates, **more):
        request = LeaseGatewayRequest(client=client, candidates=candidates, lease_ms=LEASE_S * 1000, **more)
        return self.board.lease(request)

    def gateways(self, clients, candidates):
        return [self.lease(each, candidates).gateway_id for each in clients]

    def report(self, gateway_id, clients):
        self.board.note(ReportClientsRequest(gateway_id=gateway_id, clients=clients, lease_ms=LEASE_S * 1000))


@pytest.fixture
def desk():
    return Desk()


def test_new_clients_get_the_gateways_in_turn(desk):
    assert desk.gateways(range(7), THREE) == [1, 2, 3, 1, 2, 3, 1]


def test_a_client_keeps_its_gateway_for_the_lease_and_asking_does_not_prolong_that(desk):
    desk.gateways(range(6), [1])
    desk.now_s = LEASE_S - 1

    lease = desk.lease(0, THREE)

    assert (lease.gateway_id, lease.remaining_ms) == (1, 1000)


def test_nobody_moves_at_expiry_while_the_loads_are_within_one(desk):
    before = desk.gateways(range(31), THREE)
    desk.now_s = LEASE_S

    assert desk.gateways(reversed(range(31)), THREE) == before[::-1]


@pytest.mark.parametrize("order", [range(30), sorted(range(30), key=lambda n: n % 3)], ids=["mixed", "by gateway"])
def test_one_round_of_expiries_evens_out_after_a_gateway_joins(desk, order):
    desk.gateways(range(30), THREE)
    desk.now_s = LEASE_S

    assert sorted(Counter(desk.gateways(order, FOUR)).values()) == [7, 7, 8, 8]


def test_a_lease_ends_early_only_for_the_clients_of_a_gateway_that_has_left(desk):
    assert desk.gateways(range(6), THREE) == [1, 2, 3, 1, 2, 3]

    assert desk.gateways(range(6), [1, 3]) == [1, 1, 3, 1, 3, 3]


def test_a_client_that_is_no_longer_heard_of_stops_counting(desk):
    desk.gateways(range(5), [1])
    desk.gateways(range(5, 7), [2])
    desk.now_s = LEASE_S
    desk.report(2, [5, 6])
    assert desk.gateways([7], [1, 2]) == [2]

    desk.now_s = 2 * LEASE_S

    assert desk.gateways(range(8, 11), [1, 2]) == [1, 1, 1]


def test_a_client_counts_where_its_records_arrive_and_is_moved_by_another_id(desk):
    assert desk.gateways(range(4), [1, 2]) == [1, 2, 1, 2]
    desk.now_s = LEASE_S
    desk.report(1, range(4))  # A balancer has sent them all there.

    assert desk.gateways(range(4), [1, 2]) == [2, 1, 1, 2]


def test_a_move_that_has_missed_is_tried_again_within_the_lease_under_each_id_that_is_new_to_the_client(desk):
    desk.gateways(range(4), [1])
    desk.now_s, tried = LEASE_S, []

    for _ in range(4):
        lease = desk.lease(0, THREE)
        tried.append(lease.gateway_id)
        desk.now_s += lease.remaining_ms / 1000
        desk.report(1, range(4))

    assert tried == [2, 3, 3, 3]
    assert desk.now_s < 4 * LEASE_S
    assert desk.gateways([1], THREE) == [2]


def test_a_client_is_moved_to_the_id_that_has_led_it_to_the_wanted_gateway_before(desk):
    assert desk.gateways([0], THREE) == [1]
    desk.now_s = LEASE_S
    desk.report(3, [0, 1, 2])
    desk.report(1, [3])
    assert desk.gateways([0], THREE) == [2]

    desk.now_s = 2 * LEASE_S
    desk.report(2, [0, 1, 2])
    desk.report(1, [3])

    assert desk.gateways([0], THREE) == [1]


def test_a_report_from_before_a_move_does_not_undo_it(desk):
    desk.gateways(range(2), [1])
    desk.now_s = LEASE_S
    assert desk.gateways([0], [1, 2]) == [2]

    desk.report(1, [0, 1])

    assert desk.gateways([1], [1, 2]) == [1]


def test_a_new_board_moves_nobody_until_the_gateways_have_had_time_to_report(desk):
    desk.report(1, range(6))
    assert desk.lease(0, [1, 2], previous=1).gateway_id == 1

    desk.now_s = LEASE_S / 2

    assert desk.lease(1, [1, 2], previous=1).gateway_id == 2


def test_the_gateway_with_id_0_is_held_like_any_other(desk):
    assert [desk.lease(each, [1, 0], previous=0).gateway_id for each in (7, 7, 8)] == [0, 0, 0]


def test_beyond_its_bound_it_forgets_the_clients_that_it_heard_of_first(desk, monkeypatch):
    monkeypatch.setattr(leases, "_MAX_CLIENTS", 4)
    desk.gateways(range(4), [1])
    desk.gateways(range(4, 8), [2])

    assert desk.gateways(range(8, 10), [2, 1]) == [1, 1]
