"""The options that several commands take."""

import os
from pathlib import Path
from typing import Annotated

import typer

from headrace.errors import Misuse
from headrace.local.cluster_file import DEFAULT_DIRECTORY
from headrace.variables import PROFILES_FILE_VARIABLE

NAME_OF_A_PROFILE = r"\A\w[\w.-]{0,63}\Z"
INT32_MAX = 2**31 - 1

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


def parse_assignments(option: str, assignments: list[str] | None) -> dict[str, str]:
    if malformed := [each for each in assignments or [] if "=" not in each]:
        raise Misuse(f"{option} takes KEY=VALUE, and {malformed[0]!r} has no '='.")
    return dict(each.split("=", 1) for each in assignments or [])


def profiles_path() -> Path:
    if given := os.environ.get(PROFILES_FILE_VARIABLE):
        return Path(given)
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111 - A user may have no home.
    return Path(folder, "headrace", "profiles.json")
