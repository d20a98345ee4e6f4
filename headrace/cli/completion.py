"""What the Tab key offers besides commands and options. It never complains, since the user is still typing."""

import os
import re
from contextlib import suppress

import typer

from headrace.errors import CommandFailed
from headrace_core.errors import CannotStart

VARIABLE = "_HEADRACE_COMPLETE"
_SAFE_IN_A_SHELL = re.compile(r"[\w.-]+")


def prepare() -> None:
    """Typer knows the shells only once it has been asked for its own options, which this command does not have."""
    if VARIABLE in os.environ:
        from typer.completion import get_completion_inspect_parameters

        get_completion_inspect_parameters()


def profile_names() -> list[str]:
    from headrace.cli import profiles

    with suppress(CommandFailed):
        return sorted(profiles.load().profiles)
    return []


def topic_names(context: typer.Context) -> list[str]:
    from headrace.cli import invocation
    from headrace.cli.connections import find_client
    from headrace.clients.topics import TopicClient

    given = context.params
    invocation.current.profile = given.get("profile")
    with suppress(CommandFailed, CannotStart):
        where = find_client(given.get("directory"), given.get("bootstrap"), given.get("client_config"))
        return list(filter(_SAFE_IN_A_SHELL.fullmatch, TopicClient(*where).names()))
    return []
