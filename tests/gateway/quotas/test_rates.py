import math

import pytest

from gateway.quotas.producers import Producers
from gateway.quotas.rates import Bucket, SlidingWindows


def bucket(limit):
    rate = Bucket(burst_s=1.0)
    rate.change_limit(limit, 0.0)
    return rate


def windows(limit, max_delay_s=math.inf):
    rate = SlidingWindows(11, 1.0, max_delay_s)
    rate.limit = limit
    return rate


@pytest.mark.parametrize("make", [bucket, windows])
def test_whoever_waits_as_told_ends_up_at_the_limit(make):
    rate, now_s, sent = make(1000.0), 0.0, 0
    while now_s < 2000:
        rate.add(100.0, now_s)
        now_s, sent = now_s + rate.delay_s(now_s) + 0.001, sent + 100

    assert sent / now_s == pytest.approx(1000, rel=0.03)


def test_one_charge_can_be_bounded_while_many_add_up():
    rate = Bucket(burst_s=0.0, max_charge_s=11.0)
    rate.change_limit(2.0, 0.0)

    for _ in range(2):
        rate.add(100.0, 0.0)

    assert rate.delay_s(0.0) == 22


def test_a_bucket_saves_up_for_one_burst_and_no_more():
    rate = bucket(100.0)

    rate.add(100.0, 3600.0)
    assert rate.delay_s(3600.0) == 0
    rate.add(250.0, 3600.0)

    assert [rate.delay_s(3600.0), rate.delay_s(3602.0), rate.delay_s(3603.0)] == [2.5, 0.5, 0]


def test_a_debt_outlasts_a_change_of_the_limit_but_not_its_removal():
    rate = bucket(100.0)
    rate.add(600.0, 0.0)

    rate.change_limit(200.0, 1.0)
    assert rate.delay_s(1.0) == 2
    rate.change_limit(math.inf, 1.0)
    rate.change_limit(100.0, 1.0)

    assert rate.delay_s(1.0) == 0


def test_a_newcomer_counts_as_idle_for_all_windows_but_one_and_old_windows_are_forgotten():
    rate, capped = windows(100.0), windows(100.0, max_delay_s=1.0)

    for each in rate, capped:
        each.add(1500.0, 0.0)

    assert [capped.delay_s(0.0), rate.delay_s(0.0), rate.delay_s(10.5), rate.delay_s(11.0)] == [1, 5, 4.5, 0]


def test_a_producer_keeps_its_place_until_it_has_been_silent_for_an_hour():
    producers = Producers()

    assert [producers.admit(each, 2, 0.0) for each in (1, "orders", 3)] == [True, True, False]
    assert producers.admit(1, 2, 3000.0)

    assert [producers.admit(each, 2, 3600.0) for each in (3, "orders", 1)] == [True, False, True]
