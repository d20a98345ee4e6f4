"""`headrace metadata`: its arguments. `metadata_backup` and `metadata_restore` do the work."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from headrace.cluster_commands import run_as_operator
from headrace.options import DEFAULT_DIRECTORY, MAX_BROKERS, Assignments, CommandFailed, ConfigFile, Directory

_INT32_MAX = 2**31 - 1

app = typer.Typer(help="Back up the metadata, and rebuild the quorum from a backup.", no_args_is_help=True)


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The file to write.")],
    source: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="Read a stopped controller's directory.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Write over the file if it exists.")] = False,
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Save the whole history of the metadata."""
    from headrace import metadata_backup

    if source and directory:
        raise CommandFailed("Give either --dir or --from, not both.")
    if file.exists() and not replace:
        raise CommandFailed(f"{file} exists; give --replace to write over it.")
    if source:
        metadata_backup.save_from_directory(source, file)
    else:
        run_as_operator(partial(metadata_backup.save_from_quorum, path=file), directory, config, assignments)


@app.command()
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
    """Rebuild stopped controllers: all of a local cluster, or the one whose settings are given."""
    from headrace import metadata_restore, sources

    given = sources.gather(config, assignments or [])
    is_one_voter = directory is None and not given.keys().isdisjoint({"controller.quorum.voters", "log.dirs"})
    if is_one_voter and brokers:
        raise CommandFailed(
            "--brokers is for a cluster of `headrace up`; name the voters in 'controller.quorum.voters'."
        )
    with metadata_restore.open_backup(file, finalize) as opened:
        if is_one_voter:
            metadata_restore.restore_voter(opened, sources.validate(given), replace)
        else:
            metadata_restore.restore_local_cluster(opened, directory or DEFAULT_DIRECTORY, brokers, replace)


@app.command()
def status(directory: Directory = None, config: ConfigFile = None, assignments: Assignments = None) -> None:
    """Show whom a restore waits for, or what the last one found and could not know."""
    from headrace.metadata_progress import print_restore

    run_as_operator(print_restore, directory, config, assignments, during_restore=True)


@app.command()
def resume(
    without: Annotated[
        list[int], typer.Option(min=0, max=_INT32_MAX, metavar="ID", help="A broker that is gone. Repeatable.")
    ],
    directory: Directory = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Let a restore finish without brokers that will not start."""
    from headrace.metadata_progress import resume_restore

    run_as_operator(partial(resume_restore, absent_ids=without), directory, config, assignments, during_restore=True)
