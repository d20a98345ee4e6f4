"""The `headrace` command. Each subcommand imports what it needs when it runs, so that none waits for the others."""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from headrace import (
    access_commands,
    certs_command,
    cluster_commands,
    doctor_command,
    group_commands,
    history_commands,
    metadata_commands,
    pipeline_commands,
    quota_commands,
    spark_commands,
    topic_commands,
    txn_commands,
)
from headrace.options import DEFAULT_DIRECTORY, MAX_BROKERS, Assignments, CommandFailed, ConfigFile
from headrace_core.errors import CannotStart
from headrace_core.roles import ROLES_WITH_A_DIRECTORY, Role

_ALLOCATIONS_PER_COLLECTION = 20_000

app = typer.Typer(
    help="A streaming platform that speaks Kafka's protocol.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(topic_commands.app, name="topic")
app.add_typer(group_commands.app, name="group")
app.add_typer(txn_commands.app, name="txn")
app.add_typer(cluster_commands.app, name="cluster")
app.add_typer(metadata_commands.app, name="metadata")
app.add_typer(access_commands.tenant_app, name="tenant")
app.add_typer(access_commands.user_app, name="user")
app.add_typer(access_commands.acl_app, name="acl")
app.add_typer(quota_commands.app, name="quota")
app.add_typer(pipeline_commands.app, name="pipeline")
app.command()(pipeline_commands.failover)
app.command()(certs_command.certs)
app.command()(doctor_command.doctor)
for command in history_commands.history, history_commands.why, spark_commands.audit, spark_commands.export:
    app.command()(command)


@app.callback()
def _heed_sigterm(context: typer.Context) -> None:
    # The kernel spares process 1 a signal's default action, so the image starts it with SIGTERM blocked. A server has
    # nothing to finish until it installs a handler of its own.
    if os.getpid() == 1:
        status = 0 if context.invoked_subcommand in ("up", "run") else 128 + signal.SIGTERM
        signal.signal(signal.SIGTERM, lambda *_: os._exit(status))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


@app.command()
def up(
    brokers: Annotated[int, typer.Option(min=1, max=MAX_BROKERS, help="How many brokers.")] = 1,
    separate: Annotated[bool, typer.Option("--separate", help="Give each role processes of its own.")] = False,
    directory: Annotated[Path, typer.Option("--dir", help="Where the cluster keeps its data.")] = DEFAULT_DIRECTORY,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The first Kafka port; 0 picks free ones.")] = 9092,
    http_port: Annotated[int, typer.Option(min=0, max=65500, help="The first HTTP port; 0 picks free ones.")] = 0,
    console_port: Annotated[int, typer.Option(min=0, max=65500, help="Likewise, of the console.")] = 0,
    max_brokers: Annotated[int, typer.Option(min=0, max=MAX_BROKERS, help="Leave room to grow to so many.")] = 0,
    autoscale: Annotated[bool, typer.Option("--autoscale", help="Grow, balance and shrink with the load.")] = False,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Start a cluster on this machine."""
    from headrace import launcher, sources

    given = sources.gather(config, assignments or [])
    launcher.up(directory, brokers, separate, port, given, http_port, console_port, max_brokers, autoscale)


@app.command()
def run(
    roles: Annotated[str, typer.Argument(metavar="ROLE[,ROLE...]", help=f"Any of {', '.join(Role)}.")],
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Run one process of a cluster."""
    from headrace import process, sources
    from headrace.layout import LAYOUT_FILE
    from headrace_core.telemetry.logs import ready_line

    names = [name.strip() for name in roles.split(",")]
    if unknown := [name for name in names if name not in list(Role)]:
        raise CannotStart(f"There is no role {unknown[0]!r}; the roles are {', '.join(Role)}.")
    settings = sources.validate(sources.gather(config, assignments or []))
    if not ROLES_WITH_A_DIRECTORY.isdisjoint(names) and (settings.directory / LAYOUT_FILE).exists():
        raise CannotStart(f"The directory {settings.directory} holds a whole cluster: start that with `headrace up`.")
    process.run_process(set(map(Role, names)), settings, lambda: print(ready_line(settings), flush=True))


def main() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)  # Before most imports, which make many objects and little garbage.
    try:
        app(prog_name="headrace")
    except (CannotStart, CommandFailed) as failure:
        sys.exit(str(failure) or 1)
