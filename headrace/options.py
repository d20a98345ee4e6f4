"""The options that find a cluster, and the files that they lead to."""

import json
import os
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import typer

DEFAULT_DIRECTORY = Path("headrace-data")
CLUSTER_FILE = "cluster.json"
MAX_BROKERS = 32
PROFILE_VARIABLE = "HEADRACE_PROFILE"
PROFILES_FILE_VARIABLE = "HEADRACE_PROFILES_FILE"
NAME_OF_A_PROFILE = r"\A\w[\w.-]{0,63}\Z"
INT32_MAX = 2**31 - 1
_DEFAULT_BOOTSTRAP = "127.0.0.1:9092"

Directory = Annotated[
    Path | None, typer.Option("--dir", help="The directory of a local cluster.", show_default=str(DEFAULT_DIRECTORY))
]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Settings in TOML.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting. Repeatable.")]
Bootstrap = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="The address of any cluster.")]
Tenant = Annotated[str, typer.Option(metavar="NAME", help="Within this tenant.")]
Partitions = Annotated[
    list[int] | None, typer.Option("--partition", min=0, max=INT32_MAX, help="Only this one. Repeatable.")
]
ClientConfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Lines of KEY=VALUE for librdkafka, such as those for TLS and SASL.")
]


class CommandFailed(Exception):
    """The message is one sentence for the user."""


def require_text(argument: str, what: str) -> None:
    """An argument may be any bytes."""
    try:
        argument.encode()
    except UnicodeEncodeError:
        raise CommandFailed(f"{what} is not UTF-8 text.") from None


def profiles_path() -> Path:
    if given := os.environ.get(PROFILES_FILE_VARIABLE):
        return Path(given)
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111 - A user may have no home.
    return Path(folder, "headrace", "profiles.json")


def find_cluster(directory: Path | None, bootstrap: str | None) -> str:
    """The bootstrap addresses. With neither option, those of the default directory, or else the default port."""
    if directory and bootstrap:
        raise CommandFailed("Give either --dir or --bootstrap, not both.")
    path = (directory or DEFAULT_DIRECTORY) / CLUSTER_FILE
    if bootstrap or (directory is None and not path.exists()):
        return bootstrap or _DEFAULT_BOOTSTRAP
    return str(_read_cluster_file(path, "bootstrap"))


def find_quorum(directory: Path | None, given: Mapping[str, str]) -> dict[str, str]:
    """Settings that name the voters and the secret: those given, or else those of a local cluster's processes."""
    if directory is None and "controller.quorum.voters" in given:
        return dict(given)
    command = _read_cluster_file((directory or DEFAULT_DIRECTORY) / CLUSTER_FILE, "processes")[0]["command"]
    return dict(word.split("=", 1) for flag, word in pairwise(command) if flag == "--set")


def _read_cluster_file(path: Path, key: str) -> Any:
    try:
        return json.loads(path.read_bytes())[key]
    except (OSError, ValueError, KeyError):
        raise CommandFailed(f"{path} describes no cluster; start one with `headrace up --dir {path.parent}`.") from None
