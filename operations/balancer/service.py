"""Makes the planner's moves, a few at a time, and only while the cluster is otherwise at rest."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby, islice, takewhile

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import Rearrangement, SteerRequest
from headrace_core.generated.metadata_pb2 import Caller, Cause
from headrace_core.generated.operations_pb2 import BalanceRequest, BalanceResponse, BalancerState, Proposal
from headrace_core.metadata.image import PartitionKey
from headrace_core.tasks import finish_in_thread
from operations.balancer.planner import Planner
from operations.helm import Helm
from operations.monitor import canary_topic
from operations.monitor.traffic import Traffic

_MAX_PROPOSALS = 1000
_MAX_LEADER_MOVES = 100
_QUIET_SURVEYS = 12
_REST_S = 600
_SURVEYS_BEFORE_A_MOVE = 2  # The first gives no rates.


class Balancer:
    def __init__(self, helm: Helm, traffic: Traffic) -> None:
        self._helm = helm
        self._traffic = traffic
        self._asked_by: Caller | None = None
        self._moved_at_s: dict[PartitionKey, float] = {}
        self._even_at: tuple[int, int] | None = None  # While the metadata stays the same, it plans only now and then.
        self.moves_made = 0

    @property
    def is_running(self) -> bool:
        return self._asked_by is not None or self._helm.settings.balancer_enable

    def report(self) -> BalancerState:
        waits_for = self._obstacle() if self.is_running else ""
        return BalancerState(is_running=self.is_running, waits_for=waits_for, moves_made=self.moves_made)

    async def balance(self, request: BalanceRequest) -> BalanceResponse:
        if not self._traffic.survey_count:
            raise Refusal(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, "The monitor has only just started, so try again.")
        if not request.is_dry_run:
            self._asked_by, self._moved_at_s = request.caller, {}
        proposals = await self._plan(lambda plan: islice(plan, _MAX_PROPOSALS + 1))
        return BalanceResponse(proposals=proposals[:_MAX_PROPOSALS], is_cut_short=len(proposals) > _MAX_PROPOSALS)

    async def step(self) -> bool:
        """Returns whether there is more to do soon."""
        if not self.is_running:
            return False
        if self._obstacle():
            return True
        state, asked_by = (self._helm.image.offset, self._traffic.survey_count // _QUIET_SURVEYS), self._asked_by
        if state == self._even_at and asked_by is None:
            return False
        if not (batch := await self._plan(partial(_first_batch, self._helm.settings.balancer_max_moves))):
            self._even_at, self._asked_by = state, None if self._asked_by is asked_by else self._asked_by
        await self._make(batch)
        return bool(batch)

    def _obstacle(self) -> str:
        image = self._helm.image
        for node in sorted(image.nodes.values(), key=lambda each: each.id):
            if node.is_broker and not node.draining and (node.demoted or not node.is_active):
                return f"broker {node.id} to be well, or drained"
        canary = canary_topic.find(image)  # It is not weighed, and clients can neither see nor cancel its moves.
        weighed = (topic for topic in image.topics.values() if topic is not canary)
        if moving := sum(each.is_moving for topic in weighed for each in topic.partitions):
            return f"{moving} moves to end"
        return "" if self._traffic.survey_count >= _SURVEYS_BEFORE_A_MOVE else "the first measurements"

    async def _plan(self, take: Callable[[Iterator[Proposal]], Iterable[Proposal]]) -> list[Proposal]:
        """In a thread, since weighing thousands of partitions would hold up a broker that shares the loop."""
        image, use, tolerance = self._helm.image, self._traffic.partitions, self._helm.settings.balancer_tolerance
        since_s = self._helm.clock() - _REST_S
        self._moved_at_s = {key: at_s for key, at_s in self._moved_at_s.items() if at_s > since_s}
        resting = set(self._moved_at_s)
        return await finish_in_thread(lambda: list(take(Planner(image, use, tolerance, resting).plan())))

    async def _make(self, batch: list[Proposal]) -> None:
        keys = [(each.move.topic_id, each.move.partition) for each in batch if _copies(each)]
        written = sum(self._traffic.write_rates.get(key, 0) for key in keys)  # Or a busy partition would never arrive.
        throttle = self._helm.settings.balancer_throttle_bytes_per_second + round(written)
        self._moved_at_s |= dict.fromkeys(keys, self._helm.clock())
        for reason, alike in groupby(batch, lambda each: each.reason):
            wish = Rearrangement(moves=[each.move for each in alike], throttle_bytes_per_s=throttle)
            request = SteerRequest(
                caller=self._asked_by, cause=Cause.CAUSE_BALANCING, reason=reason, rearrangement=wish
            )
            if not await self._helm.steer(request):
                return
            self.moves_made += len(wish.moves)


def _first_batch(max_moves: int, plan: Iterator[Proposal]) -> list[Proposal]:
    """Replicas or else leaders, since the plan for leaders assumes that the replicas have arrived."""
    if (first := next(plan, None)) is None:
        return []
    if _copies(first):
        return [first, *islice(takewhile(_copies, plan), max_moves - 1)]
    return [first, *islice(plan, _MAX_LEADER_MOVES)]


def _copies(proposal: Proposal) -> bool:
    return set(proposal.move.new_replicas) != set(proposal.move.old_replicas)
