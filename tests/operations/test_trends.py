import pytest

from headrace_core.generated.groups_pb2 import GroupProgress
from headrace_core.generated.operations_pb2 import Trend
from operations.monitor.trends import Growth, Trends


def status_after(seconds, committed, end=lambda now_s: 100 * now_s, owned=(0,), is_standalone=False, caught_up=()):
    trends = Trends()
    for now_s in range(0, seconds + 1, 5):
        group = GroupProgress(has_members=bool(owned), is_standalone=is_standalone)
        group.owned.add(topic_id=b"t", partitions=owned)
        if committed is not None:
            group.offsets.add(topic_id=b"t", partition=0, offset=committed(now_s))
        list(trends.note([group], {(b"t", 0): end(now_s)}, caught_up, now_s, 30))
    return trends.statuses[0]


@pytest.mark.parametrize(
    ("trend", "story"),
    [
        ("OK", {"committed": lambda now_s: max(0, 100 * now_s - 400 - now_s)}),  # A few seconds behind, as ever.
        ("OK", {"committed": lambda now_s: 200 * now_s, "end": lambda now_s: 50_000 + 100 * now_s}),
        ("OK", {"committed": lambda _: 7, "end": lambda _: 7}),
        ("OK", {"committed": lambda _: 7, "end": lambda _: 7, "owned": (), "is_standalone": True}),
        ("OK", {"committed": lambda now_s: 100 * now_s, "owned": ()}),
        ("OK", {"committed": None, "end": lambda _: 7}),
        ("OK", {"committed": lambda _: 7, "end": lambda _: 8, "caught_up": {((b"t", 0), 7)}}),
        ("FALLING_BEHIND", {"committed": lambda now_s: 50 * now_s}),
        ("STALLED", {"committed": lambda _: 3}),
        ("STALLED", {"committed": None}),
        ("STOPPED", {"committed": lambda _: 3, "owned": ()}),
        ("STOPPED", {"committed": lambda _: 7, "end": lambda _: 7, "owned": ()}),
        ("STOPPED", {"committed": lambda _: 3, "owned": (), "is_standalone": True}),
    ],
)
def test_a_group_is_judged_by_a_whole_window_of_its_commits(trend, story):
    assert status_after(25, **story).trend == Trend.TREND_OK
    assert Trend.Name(status_after(40, **story).trend) == f"TREND_{trend}"


def test_a_partition_that_no_member_has_is_flagged_and_does_not_count():
    status = status_after(60, lambda _: 3, owned=(1,))

    assert (status.trend, status.unowned, status.lag_records) == (Trend.TREND_OK, 1, 0)
    assert status.partitions[0].trend == Trend.TREND_STOPPED


def test_a_group_without_members_has_not_stopped_while_it_commits_in_any_partition():
    trends = Trends()
    for now_s in range(0, 61, 5):
        group = GroupProgress()
        group.offsets.add(topic_id=b"busy", offset=now_s)
        group.offsets.add(topic_id=b"quiet", offset=7)
        list(trends.note([group], {(b"busy", 0): now_s, (b"quiet", 0): 7}, set(), now_s, 30))

    assert trends.statuses[0].trend == Trend.TREND_OK


@pytest.mark.parametrize("offset", [-(2**63), -2, 2**63 - 1])
def test_any_committed_offset_gives_a_status(offset):
    status = status_after(40, lambda _: offset, end=lambda _: 7)

    assert (status.trend, status.lag_records, status.lag_s) == (Trend.TREND_OK, 0, 0)


def test_a_wide_group_is_judged_in_steps_and_shown_only_when_whole():
    trends, group = Trends(), GroupProgress(has_members=True)
    group.owned.add(topic_id=b"t", partitions=range(100))

    shown = [len(trends.statuses) for _ in trends.note([group], {(b"t", n): 0 for n in range(100)}, set(), 0, 30)]

    assert (set(shown), len(trends.statuses[0].partitions)) == ({0}, 100)
    assert len(shown) >= 100


def test_the_age_of_a_record_follows_from_when_the_end_passed_it():
    growth = Growth()
    for now_s in range(0, 10_001, 5):
        growth.note(1000 + 10 * min(now_s, 9000), now_s)

    assert growth.age_s(91_000, 10_000) == 0
    assert [growth.age_s(offset, 10_000) for offset in (90_990, 51_000)] == pytest.approx([1001, 5000])
    assert growth.age_s(0, 10_000) == pytest.approx(10_100, rel=0.01)
