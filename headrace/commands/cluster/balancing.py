"""What `headrace cluster balance` does. The monitor makes the moves, whatever becomes of this command."""

import asyncio
import time

from headrace.cli.output import say
from headrace.cli.tables import Column, in_megabytes, print_table
from headrace.cli.terminal import progress, remark
from headrace.clients.cluster import ClusterClient, topic_name
from headrace.clients.monitor import POLL_S, ask
from headrace.errors import CommandFailed
from headrace_core.generated.operations_pb2 import BalanceRequest, BalanceResponse, BalancerState, ReportRequest
from headrace_core.rpc.methods import BALANCE, REPORT

_HEADINGS = "Topic", "Partition", "From", "To", Column("Copies", "copied_bytes", in_megabytes), "Reason"
_REMARK_AFTER_S = 10


async def balance(client: ClusterClient, is_dry_run: bool, wait: bool) -> None:
    with progress("Planning"):
        before, term = await _state(client), _monitor_term(client)
        plan = await ask(client, BALANCE, BalanceRequest(caller=client.caller, is_dry_run=is_dry_run))
    _print_plan(client, plan)
    if is_dry_run or not (plan.proposals or any(each.is_moving for _, _, each in client.image.all_partitions())):
        return
    if not wait:
        say("\nThe balancer has started.")
        return
    made = await _follow(client, term, before.moves_made, len(plan.proposals))
    say(f"\nMoves made: {made}. None is left.", moves_made=made)


def _print_plan(client: ClusterClient, plan: BalanceResponse) -> None:
    rows = [
        (
            *(topic_name(client.image, each.move.topic_id), each.move.partition),
            *(list(each.move.old_replicas), list(each.move.new_replicas), each.copied_bytes, each.reason),
        )
        for each in plan.proposals
    ]
    if rows:
        print_table("moves", _HEADINGS, rows)
    else:
        say("No move would make the brokers more even.", moves=[])
    say("\nMore moves follow these." if plan.is_cut_short else None, cut_short=plan.is_cut_short, moves_made=0)


async def _follow(client: ClusterClient, term: object, made_before: int, planned: int) -> int:
    """Returns the number of moves."""
    last, was_idle, remark_at_s = BalancerState(), False, float("inf")
    with progress("Balancing") as advance:
        while True:
            state = await _state(client)
            if _monitor_term(client) != term:
                raise CommandFailed("Another monitor has taken over, which ends the run, so start it again.")
            made = state.moves_made - made_before
            if not state.is_running or (was_idle and state == last):
                return made
            was_idle = state == last and await _is_idle(client, state)
            waiting = f", waiting for {state.waits_for}" if state.waits_for else ""
            advance(f"Moves begun: {made}{waiting}", made / max(planned, made + 1))
            if state != last:
                last, remark_at_s = state, time.monotonic() + _REMARK_AFTER_S
            elif state.waits_for and time.monotonic() > remark_at_s:
                remark(f"The balancer waits for {state.waits_for}.")
                remark_at_s = float("inf")
            await asyncio.sleep(POLL_S)


async def _is_idle(client: ClusterClient, state: BalancerState) -> bool:
    """With `balancer.enable` it is always running. A plan is also empty as its last moves begin, so look again."""
    if state.waits_for:
        return False
    plan = await ask(client, BALANCE, BalanceRequest(caller=client.caller, is_dry_run=True))
    return not plan.proposals


async def _state(client: ClusterClient) -> BalancerState:
    return (await ask(client, REPORT, ReportRequest())).balancer


def _monitor_term(client: ClusterClient) -> tuple[int, int] | None:
    return None if (acting := client.image.acting_operator()) is None else (acting.epoch, acting.live_from)
