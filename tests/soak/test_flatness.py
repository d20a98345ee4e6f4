from random import Random

import pytest

from tests.soak.flatness import FILES, MEMORY, THREADS, course_of

HOUR_S = 3600


def hour_of(resource, value_at, until_s=HOUR_S):
    return course_of(resource, [(at_s, value_at(at_s)) for at_s in range(0, until_s, 2)], HOUR_S)


@pytest.mark.parametrize(("resource", "per_hour"), [(MEMORY, 24), (FILES, 96), (THREADS, 5)])
def test_a_steady_leak_shows_through_noise(resource, per_hour):
    random = Random(0)

    assert hour_of(resource, lambda at_s: 100 + random.uniform(0, per_hour / 2)).is_flat
    assert not hour_of(resource, lambda at_s: 100 + random.uniform(0, per_hour / 2) + per_hour * at_s / HOUR_S).is_flat


def test_a_late_step_that_stays_is_growth():
    assert not hour_of(MEMORY, lambda at_s: 150 if at_s > 0.8 * HOUR_S else 100).is_flat


def test_warming_up_is_not_growth():
    assert hour_of(MEMORY, lambda at_s: 50 + min(at_s, HOUR_S / 4) / 5).is_flat


def test_bursts_that_pass_are_not_growth():
    course = hour_of(FILES, lambda at_s: 500 if at_s > HOUR_S / 2 and at_s % 60 < 20 else 100)

    assert (course.is_flat, course.peak) == (True, 500)


def test_a_process_that_did_not_last_is_not_called_flat():
    assert hour_of(MEMORY, lambda at_s: 100, until_s=HOUR_S // 2) is None


def test_a_pool_of_threads_that_shrinks_again_is_not_growth():
    assert hour_of(THREADS, lambda at_s: 30 if at_s > HOUR_S / 2 and at_s % 600 < 400 else 22).is_flat
