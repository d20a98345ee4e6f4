"""`headrace metadata`: its arguments. `backups` and `restoring` do the work."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from headrace.cli.command_types import Destroying, LocalDestroying
from headrace.cli.connections import run_as_operator
from headrace.cli.options import INT32_MAX, Assignments, ConfigFile, Directory
from headrace.cli.terminal import confirm, progress
from headrace.commands.history.options import Source
from headrace.commands.history.verbs import history
from headrace.commands.spark.verbs import audit
from headrace.errors import CommandFailed, Misuse
from headrace.local.cluster_file import DEFAULT_DIRECTORY, MAX_BROKERS

app = typer.Typer(help="Read and audit the history, back it up, and rebuild the quorum.")
app.command()(history)
app.command()(audit)


@app.command(cls=Destroying)
def backup(
    file: Annotated[Path, typer.Argument(help="The file to write.")],
    source: Source = None,
    replace: Annotated[bool, typer.Option("--replace", help="Write over the file if it exists.")] = False,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Save the whole history of the metadata.

    $ headrace metadata backup metadata.backup
    """
    from headrace.commands.metadata import backups

    if source and directory:
        raise Misuse("Give either --dir or --from, not both.")
    if file.exists() and not replace:
        raise CommandFailed(f"{file} exists; give --replace to write over it.")
    if file.exists():
        confirm(f"Write over {file}")
    with progress("Saving the metadata"):
        if source:
            backups.save_from_directory(source, file)
        else:
            run_as_operator(partial(backups.save_from_quorum, path=file), directory, config, assignments)


@app.command(cls=LocalDestroying)
def restore(
    file: Annotated[Path, typer.Argument(help="The backup.")],
    brokers: Annotated[
        int | None, typer.Option(min=1, max=MAX_BROKERS, help="Grow a local cluster to so many brokers.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Set aside what a controller holds now.")] = False,
    finalize: Annotated[
        bool, typer.Option("--finalize", help="Raise a backup of cluster version 1 to version 2.")
    ] = False,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Rebuild stopped controllers: all of a local cluster, or the one whose settings are given.

    $ headrace metadata restore metadata.backup --dir headrace-data
    """
    from headrace import sources
    from headrace.commands.metadata import restoring

    given = sources.gather(config, assignments or [])
    is_one_voter = directory is None and not given.keys().isdisjoint({"controller.quorum.voters", "log.dirs"})
    if is_one_voter and brokers:
        raise CommandFailed(
            "--brokers is for a cluster of `headrace up`; name the voters in 'controller.quorum.voters'."
        )
    if replace:
        confirm(f"Set aside the present metadata, and return to that of {file}")
    with progress("Restoring the metadata"), restoring.open_backup(file, finalize) as opened:
        if is_one_voter:
            restoring.restore_voter(opened, sources.validate(given), replace)
        else:
            restoring.restore_local_cluster(opened, directory or DEFAULT_DIRECTORY, brokers, replace)


@app.command()
def status(directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None) -> None:
    """Show whom a restore waits for, or what the last one found and could not know.

    $ headrace metadata status
    """
    from headrace.commands.metadata.progress import print_restore

    run_as_operator(print_restore, directory, config, assignments, during_restore=True)


@app.command(cls=Destroying)
def resume(
    without: Annotated[
        list[int], typer.Option(min=0, max=INT32_MAX, metavar="ID", help="A broker that is gone. Repeatable.")
    ],
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Let a restore finish without brokers that will not start.

    $ headrace metadata resume --without 3
    """
    from headrace.commands.metadata.progress import resume_restore

    work = partial(resume_restore, absent_ids=without)
    deed = f"Give up whatever only broker {', '.join(map(str, without))} has"
    run_as_operator(work, directory, config, assignments, during_restore=True, destroys=deed)
