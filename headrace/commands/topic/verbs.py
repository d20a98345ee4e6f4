"""`headrace topic`: its arguments and what it prints. `clients.topics` does the work."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.command_types import Destroying
from headrace.cli.completion import topic_names
from headrace.cli.connections import client_profile, find_client
from headrace.cli.options import INT32_MAX, Bootstrap, ClientConfig, Directory, parse_assignments
from headrace.cli.output import say
from headrace.cli.tables import print_table
from headrace.cli.terminal import confirm
from headrace.commands.spark.verbs import export
from headrace.errors import CommandFailed, Misuse, require_text
from headrace_core.pipeline.tiers import Tier

if TYPE_CHECKING:
    from headrace.clients.topics import TopicClient


app = typer.Typer(help="Create, inspect, change, write and read topics.")

Name = Annotated[str, typer.Argument(help="The topic.", autocompletion=topic_names)]
Config = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A topic setting. Repeatable.")]
KeySeparator = Annotated[str | None, typer.Option(metavar="TEXT", help="A line is a key, this text, and a value.")]


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="The topic.")],
    partitions: Annotated[
        int | None, typer.Option(min=1, max=INT32_MAX, help="How many partitions.", show_default="num.partitions")
    ] = None,
    replication_factor: Annotated[
        int | None,
        typer.Option(min=1, max=32767, help="How many replicas of each.", show_default="default.replication.factor"),
    ] = None,
    config: Config = None,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
    tier: Annotated[Tier | None, typer.Option(help="A preset, which the other options override.")] = None,
) -> None:
    """Create a topic.

    $ headrace topic create orders --partitions 6
    $ headrace topic create prices --config cleanup.policy=compact
    """
    configs = _parse_configs(config)
    if tier is not None:
        configs, replication_factor = (
            tier.preset.configs | configs,
            replication_factor or tier.preset.replication_factor,
        )
    _connect(directory, bootstrap, client_config).create(name, partitions or -1, replication_factor or -1, configs)
    say(f"Created {name}.", created=name)


@app.command()
def alter(
    name: Name,
    config: Config = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Return a setting to its default. Repeatable.")
    ] = None,
    partitions: Annotated[
        int | None, typer.Option(min=1, max=INT32_MAX, help="Add partitions until there are so many.")
    ] = None,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Change a topic's settings, or add partitions to it.

    $ headrace topic alter orders --config retention.ms=86400000 --partitions 12
    """
    configs, unwanted = _parse_configs(config), unset or []
    if not (configs or unwanted or partitions):
        raise Misuse("Give --config, --unset or --partitions.")
    if both := [key for key in unwanted if key in configs]:
        raise Misuse(f"{both[0]!r} cannot be both set and unset.")
    client = _connect(directory, bootstrap, client_config)
    if unknown := sorted(set(unwanted) - set(client.settings(name))):
        raise CommandFailed(f"There is no topic setting {unknown[0]!r}.")
    if partitions:
        client.grow(name, partitions, validate_only=True)  # So that a refusal of either part changes nothing.
    if configs or unwanted:
        client.configure(name, {**configs, **dict.fromkeys(unwanted)})
    if partitions:
        client.grow(name, partitions)
    say(f"Altered {name}.", altered=name)


@app.command(cls=Destroying)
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
    """Delete a topic's oldest records, for good.

    $ headrace topic trim orders --before 1000 --partition 0
    $ headrace topic trim orders --all --yes
    """
    if everything == (before is not None):
        raise Misuse("Give either --before or --all.")
    client = _connect(directory, bootstrap, client_config)
    which = "every record" if everything else f"the records before offset {before}"
    where = ", ".join(f"{name}-{index}" for index in partition or []) or name
    confirm(f"Delete {which} of {where}", client_profile(directory, bootstrap))
    starts = sorted(client.trim(name, partition or [], before).items())
    say(
        "\n".join(f"{name}-{index} starts at offset {start}." for index, start in starts),
        trimmed=name,
        partitions=[{"partition": index, "start": start} for index, start in starts],
    )


@app.command("list")
def list_topics(
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Print the name of every topic.

    $ headrace topic list
    """
    names = _connect(directory, bootstrap, client_config).names()
    say("\n".join(names) or None, topics=names)


@app.command()
def describe(
    name: Name,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Show where each partition of a topic lives, the offsets that it holds, and the topic's own settings.

    $ headrace topic describe orders
    """
    client = _connect(directory, bootstrap, client_config)
    rows = [
        (each.index, each.leader, each.replicas, each.isr, each.start_offset, each.end_offset)
        for each in client.describe(name)
    ]
    print_table("partitions", ("Partition", "Leader", "Replicas", "In sync", "Start", "End"), rows)
    given = [(key, value) for key, (value, is_given) in client.settings(name).items() if is_given]
    print_table("settings", ("Setting", "Value"), given, is_extra=True)


@app.command(cls=Destroying)
def delete(
    name: Name,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Delete a topic and its records.

    $ headrace topic delete orders
    """
    client = _connect(directory, bootstrap, client_config)
    confirm(f"Delete the topic {name} and all its records", client_profile(directory, bootstrap))
    client.delete(name)
    say(f"Deleted {name}.", deleted=name)


@app.command()
def produce(
    name: Name,
    key_separator: KeySeparator = None,
    directory: Directory = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
) -> None:
    """Write each line of standard input as a record.

    $ echo ada:paid | headrace topic produce orders --key-separator :
    """
    from headrace.commands.topic.records import write_input

    write_input(_connect(directory, bootstrap, client_config), name, key_separator)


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
    """Print a topic's records from the beginning, one a line.

    $ headrace topic consume orders --max-messages 10
    $ headrace topic consume orders --follow --json
    """
    from headrace.commands.topic.records import print_records

    print_records(_connect(directory, bootstrap, client_config), name, follow, max_messages, key_separator)


app.command()(export)


def _connect(directory: Directory, bootstrap: Bootstrap, client_config: ClientConfig) -> "TopicClient":
    from headrace.clients.topics import TopicClient

    return TopicClient(*find_client(directory, bootstrap, client_config))


def _parse_configs(assignments: list[str] | None) -> dict[str, str]:
    require_text("".join(assignments or []), "A --config")
    return parse_assignments("--config", assignments)
