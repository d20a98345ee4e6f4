"""What the commands about a cluster's past share: where its history is, and times."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from headrace.cli.connections import find_operator
from headrace.errors import Misuse

_AGO = re.compile(r"([0-9]{1,5})([smhd])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def parse_time(text: str) -> datetime:
    try:
        if ago := _AGO.fullmatch(text):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            f"{text!r} is not a time in ISO 8601, nor an age such as 90s, 15m, 2h or 7d."
        ) from None


def time_option(description: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(parser=parse_time, metavar="TIME", help=description)
    return option


Since = Annotated[datetime | None, time_option("From this time: ISO 8601, or an age such as 2h.")]
Until = Annotated[datetime | None, time_option("Up to this time.")]
Source = Annotated[Path | None, typer.Option("--from", metavar="DIR", help="Read a stopped controller's directory.")]


def find_history(
    source: Path | None, directory: Path | None, config: Path | None, assignments: list[str] | None
) -> dict[str, str]:
    """The options that `open_history` and the Spark data source take."""
    from headrace import sources
    from headrace_core.history.options import TLS_OPTIONS

    if source and directory:
        raise Misuse("Give either --dir or --from, not both.")
    if source:
        return {"directory": str(source.absolute())}
    settings = find_operator(directory, config, assignments)
    files = dict(zip(TLS_OPTIONS, settings.internal_certificate_files or (), strict=False))
    return {"voters": settings.controller_quorum_voters, "secret": sources.read_secret(settings)} | files
