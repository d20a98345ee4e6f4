from gateway.budgets import Budget, Holding, fetch_allowance

MIB = 1 << 20


def test_requests_that_do_not_fit_get_in_smallest_first_as_room_is_freed():
    budget, admitted = Budget("limit", 100), []
    first, large, gone, small = (Holding(budget) for _ in range(4))
    assert first.reserve(70, None)
    for holding, size in (large, 70), (gone, 35), (small, 40):
        assert not holding.reserve(size, lambda size=size: admitted.append(size))
    gone.close()

    first.release(70)
    assert (admitted, budget.used_bytes, budget.is_short()) == ([40], 40, True)

    small.close()
    assert (admitted, budget.used_bytes, budget.is_short()) == ([40, 70], 70, False)


def test_a_request_larger_than_the_limit_gets_in_alone():
    budget = Budget("limit", 100)

    assert Holding(budget).reserve(500, None)
    assert not Holding(budget).reserve(500, lambda: None)


def test_fetches_share_what_is_free_and_a_consumer_that_reads_earns_more():
    budget = Budget("limit", 256 * MIB)
    assert fetch_allowance(budget, fetches=1, last_fetch_bytes=0) == 64 * MIB
    assert fetch_allowance(budget, fetches=5000, last_fetch_bytes=0) == MIB
    assert fetch_allowance(budget, fetches=5000, last_fetch_bytes=4 * MIB) == 16 * MIB

    Holding(budget).add(300 * MIB)

    assert fetch_allowance(budget, fetches=1, last_fetch_bytes=50 * MIB) == MIB
