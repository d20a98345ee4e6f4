"""How a command finds the cluster that it is to work on."""

import json
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_DIRECTORY = Path("headrace-data")
CLUSTER_FILE = "cluster.json"
_DEFAULT_BOOTSTRAP = "127.0.0.1:9092"

Directory = Annotated[
    Path | None, typer.Option("--dir", help="The directory of a local cluster.", show_default=str(DEFAULT_DIRECTORY))
]
Bootstrap = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="The address of any cluster.")]


class CommandFailed(Exception):
    """The message is one sentence for the user."""


def find_cluster(directory: Path | None, bootstrap: str | None) -> str:
    """The bootstrap addresses. With neither option, those of the default directory, or else the default port."""
    if directory and bootstrap:
        raise CommandFailed("Give either --dir or --bootstrap, not both.")
    path = (directory or DEFAULT_DIRECTORY) / CLUSTER_FILE
    if bootstrap or (directory is None and not path.exists()):
        return bootstrap or _DEFAULT_BOOTSTRAP
    try:
        return str(json.loads(path.read_bytes())["bootstrap"])
    except (OSError, ValueError, KeyError):
        raise CommandFailed(f"{path} describes no cluster; start one with `headrace up --dir {path.parent}`.") from None
