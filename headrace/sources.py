"""Gathers settings from a TOML file, `HEADRACE_*` variables and `--set`, each stronger than the one before."""

import os
import shlex
import subprocess
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from headrace.variables import PROFILE_VARIABLE, PROFILES_FILE_VARIABLE
from headrace_core.dotted import dotted, explain
from headrace_core.errors import CannotStart
from headrace_core.native import INTERPRETED_VARIABLE
from headrace_core.security.certificates import Certificates
from headrace_core.settings import Settings

_PREFIX = "HEADRACE_"
_NO_SETTINGS = INTERPRETED_VARIABLE, PROFILE_VARIABLE, PROFILES_FILE_VARIABLE
_ZONE_TIMEOUT_S = 10


def gather(
    config_file: Path | None, assignments: Sequence[str], variables: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """The settings that were given, by their dotted names and as text."""
    given = _read_file(config_file) if config_file else {}
    for variable, value in variables.items():
        if variable.startswith(_PREFIX) and variable not in _NO_SETTINGS:
            given[dotted(variable.removeprefix(_PREFIX).lower())] = value
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise CannotStart(f"--set takes KEY=VALUE, and {assignment!r} has no '='.")
        given[key.strip()] = value
    return given


def validate(given: Mapping[str, str]) -> Settings:
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        raise CannotStart(explain(error, Settings, "setting")) from None


def ask_for_zone(command: str) -> str:
    """No shell sees the command."""
    try:
        ended = subprocess.run(
            shlex.split(command), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=_ZONE_TIMEOUT_S, check=True
        )
        words = ended.stdout.decode("utf-8-sig").split()
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise CannotStart(f"'broker.rack.command' has failed: {str(error).rstrip('.')}.") from None
    if len(words) != 1:
        raise CannotStart(f"'broker.rack.command' must print one word, and printed {' '.join(words)[:100]!r}.")
    return words[0]


def read_secret(settings: Settings) -> str:
    """Empty if none is set."""
    if settings.cluster_secret_file:
        return read_text(Path(settings.cluster_secret_file)).strip()
    return settings.cluster_secret.get_secret_value()


def read_certificates(settings: Settings) -> Certificates | None:
    """Those for calls between processes."""
    files = settings.internal_certificate_files
    return None if files is None else Certificates(*files)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CannotStart(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CannotStart(f"Cannot read {path}: it is not saved as UTF-8.") from None


def _read_file(path: Path) -> dict[str, str]:
    try:
        return dict(_flatten(tomllib.loads(read_text(path)), ""))
    except tomllib.TOMLDecodeError as error:
        raise CannotStart(f"{path} is not valid TOML: {error}.") from None


def _flatten(table: Mapping[str, object], prefix: str) -> Iterator[tuple[str, str]]:
    """TOML reads `num.partitions = 3` as a table within a table."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, ",".join(map(str, value)) if isinstance(value, list) else str(value)
