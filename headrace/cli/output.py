"""All that a command prints. Each call gives words and the data behind them, and `--json` decides which is shown.

The data of a command's calls makes one JSON object, on one line. A stream is a series of such objects.
"""

import base64
import json
import os
import sys
from datetime import datetime
from pathlib import PurePath

import typer

from headrace.cli import invocation
from headrace.cli.terminal import progress_hidden
from headrace.errors import CommandFailed

_STATUS_OF_A_CLOSED_PIPE = 141  # What a shell reports of a program that SIGPIPE has ended.

_document: dict[str, object] = {}


def say(words: str | bytes | None = "", /, **data: object) -> None:
    """Without data, it is only for people. With None for words, it is only for programs."""
    if invocation.current.as_json:
        _document.update(data)
    elif words is not None:
        _write(words)


def emit(words: str | bytes, /, **data: object) -> None:
    """One item of a stream. Several threads may call it."""
    _write(_encode(data) if invocation.current.as_json else words)


def end_document() -> None:
    if _document:
        line = _encode(_document)
        _document.clear()
        _write(line)


def _encode(data: dict[str, object]) -> str:
    return json.dumps(data, default=_plain)


def _plain(value: object) -> object:
    match value:
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                return {"base64": base64.b64encode(value).decode()}
        case datetime():
            return value.isoformat(timespec="milliseconds")
        case PurePath():
            return str(value)
        case set() | frozenset():
            return sorted(value)
    raise TypeError(f"{type(value).__name__} has no form in JSON")


def _write(line: str | bytes) -> None:
    try:
        with progress_hidden():
            if isinstance(line, str):
                print(line + "\n", end="", flush=True)
            else:
                sys.stdout.buffer.write(line + b"\n")
                sys.stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        if isinstance(error, BrokenPipeError):
            raise typer.Exit(_STATUS_OF_A_CLOSED_PIPE) from None
        raise CommandFailed(f"Cannot write the output: {error.strerror}.") from None
