import pytest

from benchmarks.samples import Sample, Spread, is_warm, percentile


def test_a_sample_gives_its_rate_and_its_cpu_for_one_record():
    sample = Sample(records=1000, elapsed_s=0.5, server_cpu_s=0.25)

    assert (sample.records_per_s, sample.cpu_us_per_record) == (2000, 250)


def test_an_outlier_widens_the_range_and_leaves_the_median():
    assert Spread.of([3, 1, 900, 2, 4]) == Spread(median=3, low=1, high=900)


def test_ratios_pair_the_rounds_that_ran_together():
    assert Spread.of_ratios([10, 40, 90], [20, 10, 30]) == Spread(median=3, low=0.5, high=4)


def test_ratios_need_as_many_rounds_from_each_server():
    with pytest.raises(ValueError, match="shorter"):
        Spread.of_ratios([1, 2], [1])


@pytest.mark.parametrize(
    ("values", "percent", "expected"),
    [(range(100, 0, -1), 50, 50), (range(100, 0, -1), 99, 99), ([1, 2, 3], 50, 2), ([1, 2, 3], 99, 3), ([7], 50, 7)],
)
def test_a_percentile_is_the_value_at_its_rank(values, percent, expected):
    assert percentile(values, percent) == expected


@pytest.mark.parametrize("cpu_by_round", [[5, 6, 7, 8], [5, 5, 5, 5], [9, 5, 8, 7, 6], [9, 10, 10, 4, 5, 5, 5]])
def test_a_server_is_warm_after_three_rounds_with_no_new_low(cpu_by_round):
    assert is_warm(cpu_by_round)


@pytest.mark.parametrize("cpu_by_round", [[], [5], [5, 6, 7], [9, 8, 7, 6, 5], [5, 6, 6, 4], [5, 6, 6, 4, 6, 6]])
def test_a_server_is_cold_until_three_rounds_have_followed_its_low(cpu_by_round):
    assert not is_warm(cpu_by_round)
