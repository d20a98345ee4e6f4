"""`headrace node run` and `headrace cluster up`: their arguments. `server` and `local` do the work."""

from pathlib import Path
from typing import Annotated

import typer

from headrace.cli.options import Assignments, ConfigFile
from headrace.cli.output import emit
from headrace.local.cluster_file import DEFAULT_DIRECTORY, MAX_BROKERS
from headrace_core.errors import CannotStart
from headrace_core.roles import ROLES_WITH_A_DIRECTORY, Role

_READY = "ready: Kafka clients connect to {bootstrap}\nHTTP clients call {http}\nThe console is at {console}"

app = typer.Typer(help="Run one process of a cluster.")


@app.command()
def run(
    roles: Annotated[str, typer.Argument(metavar="ROLE[,ROLE...]", help=f"Any of {', '.join(Role)}.")],
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Run one process of a cluster.

    $ headrace node run controller --config controller.toml
    $ headrace run data-plane,gateway --config cluster.toml --set node.id=1
    """
    from headrace import sources
    from headrace.local.layout import LAYOUT_FILE
    from headrace.server import process
    from headrace_core.telemetry.logs import ready_line

    names = [name.strip() for name in roles.split(",")]
    if unknown := [name for name in names if name not in list(Role)]:
        raise CannotStart(f"There is no role {unknown[0]!r}; the roles are {', '.join(Role)}.")
    settings = sources.validate(sources.gather(config, assignments or []))
    if not ROLES_WITH_A_DIRECTORY.isdisjoint(names) and (settings.directory / LAYOUT_FILE).exists():
        raise CannotStart(f"The directory {settings.directory} holds a whole cluster: start that with `headrace up`.")
    process.run_process(
        set(map(Role, names)), settings, lambda: emit(ready_line(settings), node_id=settings.node_id, roles=names)
    )


def up(
    brokers: Annotated[int, typer.Option(min=1, max=MAX_BROKERS, help="How many brokers.")] = 1,
    separate: Annotated[bool, typer.Option("--separate", help="Give each role processes of its own.")] = False,
    directory: Annotated[Path, typer.Option("--dir", help="Where the cluster keeps its data.")] = DEFAULT_DIRECTORY,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The first Kafka port; 0 picks free ones.")] = 9092,
    http_port: Annotated[int, typer.Option(min=0, max=65500, help="The first HTTP port; 0 picks free ones.")] = 0,
    console_port: Annotated[
        int, typer.Option(min=0, max=65500, help="The console's first port; 0 picks free ones.")
    ] = 0,
    max_brokers: Annotated[
        int, typer.Option(min=0, max=MAX_BROKERS, help="Leave room to grow to so many brokers.")
    ] = 0,
    autoscale: Annotated[bool, typer.Option("--autoscale", help="Grow, balance and shrink with the load.")] = False,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Start a cluster on this machine.

    $ headrace cluster up
    $ headrace up --brokers 3 --separate --dir /var/lib/headrace
    $ headrace up --brokers 3 --max-brokers 6 --autoscale
    """
    from headrace import sources
    from headrace.local import launcher

    given = sources.gather(config, assignments or [])
    options = launcher.Options(
        directory=directory,
        brokers=brokers,
        separate=separate,
        port=port,
        http_port=http_port,
        console_port=console_port,
        max_brokers=max_brokers,
        autoscale=autoscale,
    )
    launcher.up(options, given, lambda cluster: emit(_READY.format_map(cluster), **cluster))
