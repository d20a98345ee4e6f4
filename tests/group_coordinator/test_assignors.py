from hypothesis import given
from hypothesis import strategies as st

from group_coordinator.consumer.assignors import assign_ranges, assign_uniformly

COUNTS = {b"a": 1, b"b": 7, b"c": 7, b"d": 20}
WISHES = st.lists(
    st.sets(st.sampled_from(sorted(COUNTS))).map(lambda ids: {i: COUNTS[i] for i in ids}), min_size=1, max_size=8
)


@given(WISHES, WISHES, st.sampled_from([assign_ranges, assign_uniformly]))
def test_each_partition_goes_to_one_subscriber(earlier, wishes, assign):
    present = [*assign(earlier, [set()] * len(earlier)), *[set()] * 8][: len(wishes)]

    shares = assign(wishes, present)

    wanted = {(topic, index) for wish in wishes for topic, count in wish.items() for index in range(count)}
    assert sorted(each for share in shares for each in share) == sorted(wanted)
    assert all(topic in wish for wish, share in zip(wishes, shares, strict=True) for topic, _ in share)


@given(st.integers(1, 40))
def test_uniform_moves_only_what_a_newcomer_gets(members):
    before = assign_uniformly([COUNTS] * members, [set()] * members)

    after = assign_uniformly([COUNTS] * (members + 1), [*before, set()])

    assert max(map(len, after)) - min(map(len, after)) <= 1
    assert all(new <= old for new, old in zip(after, before, strict=False))


def test_ranges_keep_equal_partitions_together():
    shares = assign_ranges([{b"b": 7, b"c": 7}] * 3, [set()] * 3)

    assert shares == [
        {(topic, index) for topic in (b"b", b"c") for index in run} for run in ([0, 1, 2], [3, 4], [5, 6])
    ]
