"""`headrace cluster`: its arguments. `reports`, `changes` and `versions` do the work."""

from functools import partial
from typing import Annotated

import typer

from headrace.cli.command_types import Destroying, Local
from headrace.cli.connections import run_as_operator
from headrace.cli.options import INT32_MAX, Assignments, ConfigFile, Directory, Partitions
from headrace.commands.cluster import operations_verbs
from headrace.commands.doctor.verbs import doctor
from headrace.commands.node import up
from headrace.errors import Misuse

app = typer.Typer(help="Start, watch, balance, resize and upgrade a cluster.")
app.command(cls=Local)(up)

Throttle = Annotated[
    int | None, typer.Option(min=1, max=2**62, metavar="BYTES", help="The most that each leader copies in a second.")
]
Wait = Annotated[bool, typer.Option(help="Return only when the moves have ended.")]


@app.command()
def status(directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None) -> None:
    """Show the voters, the nodes, and every partition that is moving or not fully in sync.

    $ headrace cluster status
    """
    from headrace.commands.cluster.reports import print_status

    run_as_operator(print_status, directory, config, assignments)


@app.command()
def health(directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None) -> None:
    """Name whatever is wrong, and exit with status 1 if anything is.

    $ headrace cluster health
    """
    from headrace.commands.cluster.reports import check_health

    run_as_operator(check_health, directory, config, assignments)


app.command()(doctor)
for verb in operations_verbs.VERBS:
    app.command()(verb)


@app.command(cls=Destroying)
def drain(
    broker: Annotated[int, typer.Argument(min=0, max=INT32_MAX, help="The broker's id.")],
    undo: Annotated[bool, typer.Option("--undo", help="Let it take new replicas again.")] = False,
    forget: Annotated[bool, typer.Option("--forget", help="Remove a stopped node that has no replicas.")] = False,
    throttle: Throttle = None,
    wait: Wait = True,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Move all replicas off a broker, and give it no new ones.

    $ headrace cluster drain 4 --throttle 50000000
    $ headrace cluster drain 4 --forget
    """
    from headrace.commands.cluster import changes

    if undo and forget:
        raise Misuse("Give either --undo or --forget, not both.")
    work = partial(changes.drain, broker_id=broker, throttle=throttle or 0, wait=wait)
    if undo:
        work = partial(changes.undo_drain, broker_id=broker)
    if forget:
        work = partial(changes.forget, node_id=broker)
    run_as_operator(work, directory, config, assignments, destroys=f"Forget node {broker}" if forget else None)


@app.command()
def reassign(
    topic: Annotated[str, typer.Argument(help="The topic.")],
    partitions: Partitions = None,
    replicas: Annotated[str | None, typer.Option(metavar="ID,ID...", help="The preferred leader comes first.")] = None,
    replication_factor: Annotated[int | None, typer.Option(min=1, max=32767, help="Add or drop replicas.")] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Return to the replicas from before the move.")] = False,
    throttle: Throttle = None,
    wait: Wait = True,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Move a topic's replicas, or change how many it has.

    $ headrace cluster reassign orders --partition 0 --replicas 2,3,4
    $ headrace cluster reassign orders --replication-factor 3
    """
    from headrace.commands.cluster import changes
    from headrace_core.generated.controller_pb2 import Move, Replicas

    if (replicas is not None) + (replication_factor is not None) + cancel != 1:
        raise Misuse("Give one of --replicas, --replication-factor and --cancel.")
    move = Move(cancel=True) if replication_factor is None else Move(replication_factor=replication_factor)
    if replicas is not None:
        try:
            move = Move(replicas=Replicas(broker_ids=map(int, replicas.split(","))))
        except ValueError:
            raise Misuse(f"--replicas takes broker ids with commas, not {replicas!r}.") from None
    selection = changes.Selection(topic, partitions or [])
    work = partial(changes.reassign, selection=selection, move=move, throttle=throttle or 0, wait=wait)
    run_as_operator(work, directory, config, assignments)


@app.command(cls=Destroying)
def elect(
    topic: Annotated[str | None, typer.Argument(help="The topic. By default, all.")] = None,
    partitions: Partitions = None,
    unclean: Annotated[
        bool, typer.Option("--unclean", help="Where there is no leader, elect the best live replica. It may lose data.")
    ] = False,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Return partitions to their preferred leaders.

    $ headrace cluster elect
    $ headrace cluster elect orders --partition 0 --unclean
    """
    from headrace.commands.cluster import changes

    if topic is None and (partitions or unclean):
        raise Misuse("--partition and --unclean need a topic.")
    selection = changes.Selection(topic, partitions or [])
    work = partial(changes.elect, selection=selection, unclean=unclean)
    deed = f"Elect leaders of {topic} that may lack acknowledged records" if unclean else None
    run_as_operator(work, directory, config, assignments, destroys=deed)


@app.command()
def version(directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None) -> None:
    """Show the cluster version, and the versions that each process supports.

    $ headrace cluster version
    """
    from headrace.commands.cluster.versions import print_versions

    run_as_operator(print_versions, directory, config, assignments)


@app.command(cls=Destroying)
def finalize(
    version: Annotated[
        int | None, typer.Argument(min=1, max=INT32_MAX, help="The cluster version. By default, the newest.")
    ] = None,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Raise the cluster version once every process has been upgraded. There is no way back.

    $ headrace cluster finalize
    """
    from headrace.commands.cluster import versions

    work, deed = partial(versions.finalize, version=version), "Raise the cluster version for good"
    run_as_operator(work, directory, config, assignments, destroys=deed)
