"""Judges each group by how its commits have moved beside the ends of its partitions. No I/O.

No threshold is in records, since a thousand are a moment for one group and a week for another.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set

from headrace_core.generated.groups_pb2 import GroupProgress
from headrace_core.generated.operations_pb2 import GroupStatus, PartitionStatus, Trend
from headrace_core.metadata.image import PartitionKey

NO_OFFSET = -1
_MAX_MARKS = 64
_LAGS_PER_WINDOW = 8
_BEHIND_FROM_WINDOWS = 1 / 3

Place = tuple[PartitionKey, int]
"""An offset in a partition."""


def partitions_of(group: GroupProgress) -> dict[PartitionKey, int]:
    """With the committed offset of each."""
    committed = {(each.topic_id, each.partition): max(each.offset, NO_OFFSET) for each in group.offsets}
    return dict.fromkeys(_owned(group), NO_OFFSET) | committed


class Growth:
    """When a partition's end reached each of some offsets. The older the marks, the sparser."""

    def __init__(self) -> None:
        self._marks: list[tuple[int, float]] = []

    def note(self, end_offset: int, now_s: float) -> None:
        marks = self._marks = [each for each in self._marks if each[0] <= end_offset]
        if len(marks) > 1 and marks[-2][0] == end_offset:  # A still end needs only its first and its last mark.
            marks.pop()
        marks.append((end_offset, now_s))
        if len(marks) > _MAX_MARKS:
            del marks[1 : _MAX_MARKS // 2 : 2]

    def age_s(self, offset: int, now_s: float) -> float:
        """Of the record there. Before the first mark, the partition is taken to have grown as it has since."""
        marks = self._marks
        if (after := bisect_right(marks, offset, key=lambda each: each[0])) == len(marks):
            return 0
        (low, low_s), (high, high_s) = (marks[after - 1], marks[after]) if after else (marks[0], marks[-1])
        return now_s - low_s - ((offset - low) * (high_s - low_s) / (high - low) if high > low else 0)


class _Course:
    """Of one group in one partition."""

    def __init__(self, first_end: int, now_s: float) -> None:
        self.first_end = first_end
        """It stands for the position of a group that has committed none."""
        self.position = NO_OFFSET
        self.still_since_s = now_s
        self.lag = 0
        self._lags = deque[tuple[float, int]]()  # With their times, and only since it last had none.

    def note(self, position: int, lag: int, now_s: float, window_s: float) -> None:
        if position != self.position:
            self.position, self.still_since_s = position, now_s
        self.lag, lags = lag, self._lags
        if not lag:
            lags.clear()
        elif not lags or now_s - lags[-1][0] >= window_s / _LAGS_PER_WINDOW:
            lags.append((now_s, lag))
        while len(lags) > 1 and lags[1][0] <= now_s - window_s:
            lags.popleft()

    def trend(self, since_s: float, is_owned: bool, is_late: bool) -> Trend.ValueType:
        if not self._lags or self._lags[0][0] > since_s:
            return Trend.TREND_OK
        if self.still_since_s <= since_s:
            return Trend.TREND_STALLED if is_owned else Trend.TREND_STOPPED
        return Trend.TREND_FALLING_BEHIND if is_late and self.lag > self._lags[0][1] else Trend.TREND_OK


class Trends:
    def __init__(self) -> None:
        self.statuses: list[GroupStatus] = []
        self._growths: dict[PartitionKey, Growth] = {}
        self._courses: dict[tuple[str, str], dict[PartitionKey, _Course]] = {}

    def note(
        self,
        groups: Iterable[GroupProgress],
        ends: Mapping[PartitionKey, int],
        caught_up: Set[Place],
        now_s: float,
        window_s: float,
    ) -> Iterator[None]:
        """Nothing for a consumer follows a place that is `caught_up`.

        It pauses after each partition, so that its caller can let other work in. `statuses` changes only at the end.
        """
        self._growths = {key: self._growths.get(key) or Growth() for key in ends}
        for key, end_offset in ends.items():
            self._growths[key].note(end_offset, now_s)
            yield
        earlier, self._courses, statuses = self._courses, {}, []
        for group in sorted(groups, key=lambda each: (each.tenant, each.group_id)):
            name = group.tenant, group.group_id
            commits = {key: offset for key, offset in partitions_of(group).items() if key in ends}
            known, courses = earlier.get(name, {}), self._courses.setdefault(name, {})
            for key, committed in sorted(commits.items()):
                course = courses[key] = known.get(key) or _Course(ends[key], now_s)
                position = course.first_end if committed == NO_OFFSET else committed
                course.note(
                    position, 0 if (key, position) in caught_up else max(0, ends[key] - position), now_s, window_s
                )
                yield
            status = GroupStatus(tenant=group.tenant, group_id=group.group_id)
            for own in self._judge(group, courses, now_s, window_s):
                key = own.topic_id, own.partition
                own.committed_offset, own.end_offset = commits[key], ends[key]
                status.partitions.append(own)
                yield
            statuses.append(_summed_up(status))
        self.statuses = statuses

    def _judge(
        self, group: GroupProgress, courses: Mapping[PartitionKey, _Course], now_s: float, window_s: float
    ) -> Iterator[PartitionStatus]:
        owned, since_s = _owned(group), now_s - window_s
        has_left = not (group.has_members or group.is_standalone)
        has_stopped = has_left and all(each.still_since_s <= since_s for each in courses.values())
        for key, course in courses.items():
            lag_s = self._growths[key].age_s(course.position, now_s) if course.lag else 0
            trend = course.trend(since_s, key in owned, lag_s > window_s * _BEHIND_FROM_WINDOWS)
            yield PartitionStatus(
                topic_id=key[0],
                partition=key[1],
                trend=Trend.TREND_STOPPED if has_stopped else trend,
                lag_records=course.lag,
                lag_s=lag_s,
                is_unowned=group.has_members and key not in owned,
            )


def _summed_up(status: GroupStatus) -> GroupStatus:
    """A topic that the members have stopped reading keeps its offsets, and is flagged without counting."""
    counted = [each for each in status.partitions if not each.is_unowned]
    status.trend = max((each.trend for each in counted), default=Trend.TREND_OK)
    status.lag_records = sum(each.lag_records for each in counted)
    status.lag_s = max((each.lag_s for each in counted), default=0)
    status.unowned = len(status.partitions) - len(counted)
    return status


def _owned(group: GroupProgress) -> set[PartitionKey]:
    return {(share.topic_id, index) for share in group.owned for index in share.partitions}
