"""A leader's rules for one partition at one epoch: what is committed, and who should join or leave the ISR. No I/O."""

from typing import Final

from headrace_core.metadata.image import MetadataImage, Partition

UNKNOWN: Final = -1


class Follower:
    def __init__(self, broker_id: int) -> None:
        self.broker_id: Final = broker_id
        self.broker_epoch: int = UNKNOWN  # That of its subscription, while it has one.
        self.stored_offset: int = UNKNOWN
        self.start_offset = 0  # That it has saved.
        self.clean_offset = 0
        self.is_in_sync = False
        self.holds_back = False  # Whether the high watermark waits for it.
        self.is_awaited = False
        # Where the leader's log once ended, and for how long the follower has not got there.
        self.chased_offset = 0
        self.chased_ms = 0
        self.is_lagging = False


class InSyncReplicas:
    """The ISR itself changes only through `update`, once the controller has committed the change (KIP-497)."""

    def __init__(self, partition: Partition, epoch_start_offset: int, promised_start_offset: int) -> None:
        self.partition = partition
        self.epoch_start_offset: Final = epoch_start_offset
        self.promised_start_offset = promised_start_offset  # A client may have been told that all before it is gone.
        self.followers: Final[list[Follower]] = []
        self.suffices = False
        # The one change that is asked for. Its outcome is unknown until the partition epoch rises.
        self.joining: dict[int, int] = {}
        self.leaving: list[int] = []
        self.update(partition)

    @property
    def is_proposing(self) -> bool:
        return bool(self.joining) or bool(self.leaving)

    def update(self, partition: Partition) -> None:
        if partition.partition_epoch != self.partition.partition_epoch:
            self.joining, self.leaving = {}, []
        self.partition = partition
        self.suffices = len(partition.isr) >= partition.min_isr
        for broker_id in partition.replicas:
            if broker_id != partition.leader and self.follower(broker_id) is None:
                self.followers.append(Follower(broker_id))
        self._recount()

    def follower(self, broker_id: int) -> Follower | None:
        for follower in self.followers:
            if follower.broker_id == broker_id:
                return follower
        return None

    def committable(self, stored_offset: int) -> int:
        """Below the minimum ISR nothing is committed, which is what keeps eligible replicas eligible (KIP-966)."""
        if not self.suffices:
            return UNKNOWN
        for follower in self.followers:
            if follower.holds_back and follower.stored_offset < stored_offset:
                stored_offset = follower.stored_offset
        return stored_offset

    def lasting_start(self, saved_start_offset: int) -> int:
        """No replica that can be elected starts before it."""
        if not self.suffices:
            return UNKNOWN
        return min([saved_start_offset, *[each.start_offset for each in self.followers if each.holds_back]])

    def settled(self, clean_offset: int) -> int:
        """A replica that is away counts too: it would bring back the keys whose tombstones it had missed."""
        return min([clean_offset, *[each.clean_offset for each in self.followers]])

    def propose_joining(self, high_watermark: int, image: MetadataImage) -> None:
        if self.is_proposing:
            return
        for follower in self.followers:
            is_trimmed = follower.start_offset >= self.promised_start_offset
            if is_trimmed and self._has_caught_up(follower, high_watermark) and _may_join(follower, image):
                self.joining[follower.broker_id] = follower.broker_epoch
        if self.joining:
            self._recount()

    def tick(self, elapsed_ms: int, end_offset: int, max_lag_ms: int, image: MetadataImage) -> None:
        for follower in self.followers:
            has_arrived = follower.stored_offset >= follower.chased_offset
            # Under steady writes, even one that is always less than a tick behind might never meet the watermark.
            follower.is_awaited = has_arrived and follower.chased_ms == 0 and _may_join(follower, image)
            if has_arrived:
                follower.chased_offset, follower.chased_ms = end_offset, 0
            else:
                follower.chased_ms += elapsed_ms
            follower.is_lagging = follower.chased_ms > max_lag_ms
        if not self.is_proposing:
            self.leaving = [each.broker_id for each in self.followers if each.is_in_sync and each.is_lagging]
        self._recount()

    def is_at_rest(self, end_offset: int) -> bool:
        """Whether time alone can change nothing."""
        for follower in self.followers:
            if follower.stored_offset < end_offset if follower.is_in_sync else follower.broker_epoch != UNKNOWN:
                return False
        return True

    def _has_caught_up(self, follower: Follower, high_watermark: int) -> bool:
        """An earlier leader may have committed anything up to the start of this epoch."""
        return follower.stored_offset >= max(high_watermark, self.epoch_start_offset) and not follower.is_lagging

    def _recount(self) -> None:
        for follower in self.followers:
            follower.is_in_sync = follower.broker_id in self.partition.isr
            follower.holds_back = follower.is_in_sync or follower.is_awaited or follower.broker_id in self.joining


def _may_join(follower: Follower, image: MetadataImage) -> bool:
    return not follower.is_in_sync and image.is_active_under(follower.broker_id, follower.broker_epoch)
