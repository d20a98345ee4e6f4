"""The metrics of the shards that one coordinator has loaded."""

from collections.abc import Iterable

from headrace_core.coordinator.machine import Machine
from headrace_core.coordinator.transactions import is_unfinished
from headrace_core.telemetry import metrics
from txn_coordinator.transactions import Transactions


def read_transactions(machines: Iterable[Machine], now_ms: int) -> list[metrics.Reading]:
    states = [state for machine in machines if isinstance(machine, Transactions) for state in machine.states()]
    ages_ms = [max(0, now_ms - state.started_ms) for state in states if is_unfinished(state)]
    return [metrics.OPEN_TRANSACTIONS(len(ages_ms)), metrics.OLDEST_TRANSACTION(max(ages_ms, default=0) / 1000)]
