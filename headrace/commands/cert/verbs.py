"""`headrace cert`: its arguments. `authority` does the work."""

from pathlib import Path
from typing import Annotated

import typer

from headrace.cli.output import say
from headrace.errors import CommandFailed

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
    from headrace.commands.cert.authority import write_set

    try:
        paths = list(write_set(directory, hosts or [], clients or []))
    except OSError as error:
        raise CommandFailed(f"Cannot use {error.filename}: {error.strerror}.") from None
    say("\n".join(f"Wrote {path}." for path in paths), written=paths)
