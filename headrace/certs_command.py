"""`headrace cert`: its arguments. `trial_certificates` does the work."""

from pathlib import Path
from typing import Annotated

import typer

from headrace.options import CommandFailed
from headrace.output import say

app = typer.Typer(help="Make certificates for a trial.")


@app.command()
def create(
    directory: Annotated[Path, typer.Argument(help="Where the files go. An authority that is there is used again.")],
    hosts: Annotated[
        list[str] | None, typer.Option("--host", help="A name or address of the servers, besides loopback. Repeatable.")
    ] = None,
    clients: Annotated[
        list[str] | None, typer.Option("--client", metavar="NAME", help="Make one for this client too. Repeatable.")
    ] = None,
) -> None:
    """Make an authority and certificates, to try TLS with.

    $ headrace cert create keys
    $ headrace certs keys --host kafka.example --client alice
    """
    from headrace.trial_certificates import write_set

    try:
        paths = list(write_set(directory, hosts or [], clients or []))
    except OSError as error:
        raise CommandFailed(f"Cannot use {error.filename}: {error.strerror}.") from None
    say("\n".join(f"Wrote {path}." for path in paths), written=paths)
