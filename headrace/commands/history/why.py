"""Follows a partition's present state back to the last time that it was at rest."""

from collections.abc import Mapping

from headrace.errors import CommandFailed
from headrace_core.generated.metadata_pb2 import PartitionState
from headrace_core.history.events import Event, broker_list, leader_name, replay
from headrace_core.history.reader import History
from headrace_core.metadata.image import SEQUENCER
from headrace_core.printable import printable

_MAX_STEPS = 20
_REASONS = {
    "outlier": "the monitor compared the brokers' speed",
    "balancing": "the balancer evened out the brokers",
    "capacity": "the cluster was resized",
    "canary": "the canary needed it",
    "session_expired": "{broker}'s session expired",
    "process_gone": "{broker}'s process was gone",
    "node_stopping": "{broker} announced its stop",
    "node_started": "{broker} started again",
    "node_ready": "{broker} became live",
    "disk_failed": "{broker}'s disk failed",
    "disk_recovered": "{broker}'s disk recovered",
    "replica_lagging": "{actor} found a replica lagging",
    "replica_caught_up": "{actor} found that a replica had caught up",
    "replica_damaged": "{actor} found its copy damaged",
    "preferred_election": "{actor} returned it to its preferred leader",
    "best_log_election": "the replica with the best log was elected",
    "unclean_election": "{actor} held an unclean election",
    "reassignment": "{actor} reassigned it",
    "drain": "{actor} drained a broker",
    "request": "{actor} asked for it",
    "auto_creation": "{actor} used the name",
    "controller_elected": "a new controller took over",
    "restore": "the quorum was restored from a backup",
}


def explain(history: History, topic: str, index: int) -> list[str]:
    """The present, and then each step that led to it, the latest first."""
    steps: list[str] = []
    starts: dict[int, Event] = {}
    state: PartitionState | None = None
    is_deleted = False
    for event in replay(history):
        if event.kind == "node_registered":
            starts[event.offset] = event
        elif event.topic == topic and event.kind == "topic_deleted" and state is not None and not is_deleted:
            is_deleted, steps = True, [_step(event, starts)]
        elif event.topic == topic and index in (states := event.states or {}):
            if event.kind != "partition_changed" or (state is not None and _is_at_rest(state)):
                steps.clear()
            state, is_deleted = states[index], False
            steps.append(_step(event, starts))
    if state is None:
        raise CommandFailed(f"The history has no partition {index} of a topic {topic!r}.")
    if len(steps) > _MAX_STEPS:  # The first is where the trouble began.
        left_out = len(steps) - _MAX_STEPS + 1
        steps[1 : 1 + left_out] = [f"  ... {left_out} more steps, which `headrace history --topic {topic}` lists"]
    replicas, isr = broker_list(state.replicas), broker_list(state.isr)
    present = f"has the leader {leader_name(state.leader)}, the replicas {replicas} and the ISR {isr}"
    if state.leader == SEQUENCER:
        present = "is diskless, so any gateway serves it"
    return [f"{topic}/{index} {'no longer exists' if is_deleted else present}.", *reversed(steps)]


def _is_at_rest(state: PartitionState) -> bool:
    is_moving = bool(state.adding or state.removing)
    return len(state.isr) == len(state.replicas) and state.leader in state.replicas[:1] and not is_moving


def _step(event: Event, starts: Mapping[int, Event]) -> str:
    decision = event.decision
    reason = _REASONS.get(decision.cause, "of the cause " + decision.cause)
    broker = "a broker" if decision.node_id is None else f"broker {decision.node_id}"
    text = f"  {event.text} because {reason.format(broker=broker, actor=decision.actor)} at {decision.when}"
    trigger = starts.get(decision.envelope.trigger_offset) if decision.envelope.HasField("trigger_offset") else None
    after = "" if trigger is None else f", after {trigger.text} (offset {trigger.offset})"
    after += f": {printable(decision.envelope.reason)}" if decision.envelope.reason else ""
    return f"{text} (offset {event.offset}){after}"
