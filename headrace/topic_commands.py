"""`headrace topic`: its arguments and what it prints. `topic_client` does the work."""

import io
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.options import Bootstrap, ClientConfig, CommandFailed, Directory, find_cluster
from headrace_core.pipeline.tiers import Tier

if TYPE_CHECKING:
    from headrace.topic_client import TopicClient

_INT32_MAX = 2**31 - 1

app = typer.Typer(help="Create, inspect, change, write and read topics.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The topic.")]
Config = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A topic setting. Repeatable.")]
KeySeparator = Annotated[str | None, typer.Option(metavar="TEXT", help="A line is a key, this text, and a value.")]


@app.command()
def create(
    name: Name,
    partitions: Annotated[int | None, typer.Option(min=1, max=_INT32_MAX, show_default="num.partitions")] = None,
    replication_factor: Annotated[
        int | None, typer.Option(min=1, max=32767, show_default="default.replication.factor")
    ] = None,
    config: Config = None,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
    tier: Annotated[Tier | None, typer.Option(help="A preset, which the other options override.")] = None,
) -> None:
    """Create a topic."""
    configs = _parse_configs(config)
    if tier is not None:
        configs, replication_factor = (
            tier.preset.configs | configs,
            replication_factor or tier.preset.replication_factor,
        )
    _connect(directory, bootstrap, client_config).create(name, partitions or -1, replication_factor or -1, configs)
    print(f"Created {name}.")


@app.command()
def alter(
    name: Name,
    config: Config = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Return a setting to its default. Repeatable.")
    ] = None,
    partitions: Annotated[int | None, typer.Option(min=1, max=_INT32_MAX, help="Add up to this many.")] = None,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Change a topic's settings, or add partitions to it."""
    configs, unwanted = _parse_configs(config), unset or []
    if not (configs or unwanted or partitions):
        raise CommandFailed("Give --config, --unset or --partitions.")
    if both := [key for key in unwanted if key in configs]:
        raise CommandFailed(f"{both[0]!r} cannot be both set and unset.")
    client = _connect(directory, bootstrap, client_config)
    if unknown := sorted(set(unwanted) - set(client.settings(name))):
        raise CommandFailed(f"There is no topic setting {unknown[0]!r}.")
    if partitions:
        client.grow(name, partitions, validate_only=True)  # So that a refusal of either part changes nothing.
    if configs or unwanted:
        client.configure(name, {**configs, **dict.fromkeys(unwanted)})
    if partitions:
        client.grow(name, partitions)
    print(f"Altered {name}.")


@app.command()
def trim(
    name: Name,
    before: Annotated[
        int | None, typer.Option(min=0, max=sys.maxsize, metavar="OFFSET", help="Delete the records before it.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Delete every record.")] = False,
    partition: Annotated[list[int] | None, typer.Option(metavar="N", help="Only this one. Repeatable.")] = None,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Delete a topic's oldest records, for good."""
    if everything == (before is not None):
        raise CommandFailed("Give either --before or --all.")
    for index, start_offset in sorted(
        _connect(directory, bootstrap, client_config).trim(name, partition or [], before).items()
    ):
        print(f"{name}-{index} starts at offset {start_offset}.")


@app.command("list")
def list_topics(
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Print the name of every topic."""
    for name in _connect(directory, bootstrap, client_config).names():
        print(name)


@app.command()
def describe(
    name: Name,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Show where each partition of a topic lives, the offsets that it holds, and the topic's own settings."""
    from headrace.tables import print_table

    client = _connect(directory, bootstrap, client_config)
    rows = [
        (each.index, each.leader, each.replicas, each.isr, each.start_offset, each.end_offset)
        for each in client.describe(name)
    ]
    print_table(("Partition", "Leader", "Replicas", "In sync", "Start", "End"), rows)
    if given := [(key, value) for key, (value, is_given) in client.settings(name).items() if is_given]:
        print()
        print_table(("Setting", "Value"), given)


@app.command()
def delete(
    name: Name,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Delete a topic and its records."""
    _connect(directory, bootstrap, client_config).delete(name)
    print(f"Deleted {name}.")


@app.command()
def produce(
    name: Name,
    key_separator: KeySeparator = None,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Write each line of standard input as a record."""
    count = _connect(directory, bootstrap, client_config).produce(name, _read_records(key_separator))
    print(f"Wrote {count} record{'' if count == 1 else 's'} to {name}.", file=sys.stderr)


@app.command()
def consume(
    name: Name,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep waiting for new records.")] = False,
    max_messages: Annotated[int | None, typer.Option(min=0, max=sys.maxsize, help="Stop after this many.")] = None,
    key_separator: KeySeparator = None,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Print a topic's records from the beginning, one a line."""
    records = _connect(directory, bootstrap, client_config).consume(name, follow or max_messages is not None)
    with suppress(KeyboardInterrupt):
        for key, value in islice(records, max_messages):
            prefix = b"" if key_separator is None else (key or b"") + key_separator.encode()
            sys.stdout.buffer.write(prefix + (value or b"") + b"\n")
            sys.stdout.buffer.flush()


def _connect(directory: Directory, bootstrap: Bootstrap, client_config: ClientConfig) -> "TopicClient":
    from headrace.topic_client import TopicClient

    return TopicClient(find_cluster(directory, bootstrap), client_config)


def _parse_configs(assignments: list[str] | None) -> dict[str, str]:
    if malformed := [each for each in assignments or [] if "=" not in each]:
        raise CommandFailed(f"--config takes KEY=VALUE, and {malformed[0]!r} has no '='.")
    return dict(each.split("=", 1) for each in assignments or [])


def _read_records(key_separator: str | None) -> Iterator[tuple[bytes | None, bytes]]:
    try:
        lines = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", newline="\n")  # A lone CR is data.
        for number, line in enumerate(lines, start=1):
            text = line.removesuffix("\r\n").removesuffix("\n")
            if not key_separator:
                yield None, text.encode()
                continue
            key, found, value = text.partition(key_separator)
            if not found:
                raise CommandFailed(f"Line {number} has no {key_separator!r} after its key.")
            yield key.encode(), value.encode()
    except UnicodeDecodeError:
        raise CommandFailed("The input is not UTF-8 text.") from None
