"""`headrace history` and `headrace why`: quick questions about the past, answered without Spark."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from headrace.cli.options import Assignments, ConfigFile, Directory
from headrace.cli.output import emit, say
from headrace.commands.history.options import Since, Source, Until, find_history
from headrace.errors import CommandFailed, Misuse

_PARTITION = re.compile(r"(.+)[/-]([0-9]{1,10})")  # Other commands print it with a hyphen, as Kafka does.

partition_app = typer.Typer(help="Explain the state of a partition.")


def history(
    topic: Annotated[str | None, typer.Option(help="Only what concerns topics of this name.")] = None,
    broker: Annotated[int | None, typer.Option(metavar="N", help="Only what concerns this node.")] = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Only what concerns this tenant.")] = None,
    since: Since = None,
    until: Until = None,
    source: Source = None,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """List what has changed in the cluster, when, why and at whose wish.

    $ headrace metadata history --since 2h
    $ headrace history --topic orders --json
    """
    from headrace_core.history.events import replay
    from headrace_core.history.options import open_history

    has_any = False
    with _explained():
        for event in replay(open_history(find_history(source, directory, config, assignments))):
            is_wanted = (
                topic in (None, event.topic)
                and tenant in (None, event.tenant)
                and (broker is None or broker in event.nodes)
            )
            if is_wanted and (since or event.decision.time) <= event.decision.time <= (until or event.decision.time):
                emit(event.line(), **_facts_of(event))
                has_any = True
    if not has_any:
        say("Nothing in the history matches.")


@partition_app.command()
def why(
    partition: Annotated[str, typer.Argument(metavar="TOPIC/PARTITION", help="Such as orders/0, or orders-0.")],
    source: Source = None,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Explain how a partition came to be as it is.

    $ headrace partition why orders/0
    """
    from headrace.commands.history.why import explain
    from headrace_core.history.options import open_history

    if not (named := _PARTITION.fullmatch(partition)):
        raise Misuse(f"Name a partition as TOPIC/PARTITION, such as orders/0, and not {partition!r}.")
    topic, index = named[1], int(named[2])
    with _explained():
        lines = explain(open_history(find_history(source, directory, config, assignments)), topic, index)
    say("\n".join(lines), topic=topic, partition=index, state=lines[0], steps=[each.strip() for each in lines[1:]])


def _facts_of(event: Any) -> dict[str, object]:
    decision, caller = event.decision, event.decision.envelope.caller
    return {
        **{name: getattr(event, name) for name in ("offset", "kind", "text", "tenant", "topic", "partition")},
        "nodes": sorted(event.nodes),
        "time": decision.time,
        "cause": decision.cause,
        "reason": decision.envelope.reason,
        "caller": {name: getattr(caller, name) for name in ("principal", "tenant", "client_id", "source_address")},
    }


@contextmanager
def _explained() -> Iterator[None]:
    from headrace_core.history.reader import HistoryUnreadable

    try:
        yield
    except HistoryUnreadable as failure:
        raise CommandFailed(str(failure)) from None
