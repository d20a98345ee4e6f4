"""The nouns and their verbs. A call builds only the noun that it names, so that none waits for the others."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand
from typer.main import get_command, get_group

from headrace.cli import output
from headrace.cli.command_types import Command, Noun

_NOUNS = {
    "cluster": "cluster.verbs:app",
    "node": "node:app",
    "topic": "topic.verbs:app",
    "partition": "history.verbs:partition_app",
    "group": "group.verbs:app",
    "txn": "txn.verbs:app",
    "tenant": "access.tenant_verbs:app",
    "user": "access.verbs:user_app",
    "acl": "access.verbs:acl_app",
    "quota": "quota.verbs:app",
    "cert": "cert.verbs:app",
    "metadata": "metadata.verbs:app",
    "pipeline": "pipeline:app",
    "profile": "profile:app",
    "completion": "completion:app",
}
SHORT_FORMS = {
    "up": ("cluster", "up"),
    "run": ("node", "run"),
    "doctor": ("cluster", "doctor"),
    "history": ("metadata", "history"),
    "why": ("partition", "why"),
    "audit": ("metadata", "audit"),
    "export": ("topic", "export"),
    "certs": ("cert", "create"),
    "failover": ("pipeline", "failover"),
}
_HELP = """A streaming platform that speaks Kafka's protocol.

$ headrace up
$ headrace topic create orders --partitions 6
$ headrace cluster status --json
"""


class _Root(Noun):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, self.commands[name].help or "") for name in _NOUNS])
        with formatter.section("Short forms"):
            formatter.write_dl([(short, " ".join(words)) for short, words in SHORT_FORMS.items()])


def with_options_after_the_verb(words: Sequence[str]) -> list[str]:
    """`--json` and `--profile` may come first, as in an alias."""
    first = 0
    while first < len(words) and words[first].partition("=")[0] in ("--json", "--profile"):
        first += 2 if words[first] == "--profile" else 1
    if first >= len(words):
        return list(words)
    end = first + (1 if words[first] in SHORT_FORMS else 2)
    return [*words[first:end], *words[:first], *words[end:]]


def build(first_word: str = "") -> Noun:
    """The whole tree, unless the word is a noun or a short form."""
    wanted = SHORT_FORMS[first_word][0] if first_word in SHORT_FORMS else first_word
    nouns = {name: _build_noun(name) for name in ([wanted] if wanted in _NOUNS else _NOUNS)}
    verbs = {short: nouns[noun].commands[verb] for short, (noun, verb) in SHORT_FORMS.items() if noun in nouns}
    return _Root(
        name="headrace",
        commands={**nouns, **verbs},
        params=_own_options(),
        help=_HELP,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def _own_options() -> list[Any]:
    holder = typer.Typer(add_completion=False)

    @holder.command()
    def declare(
        version: Annotated[
            bool, typer.Option("--version", callback=_show_version, help="Show the release and exit.")
        ] = False,
    ) -> None: ...

    return get_command(holder).params


def _show_version(is_given: bool) -> None:
    if is_given:
        from importlib.metadata import version

        output.say(f"headrace {version('headrace')}")
        raise typer.Exit


def _build_noun(name: str) -> Any:
    module, _, attribute = _NOUNS[name].partition(":")
    app: typer.Typer = getattr(import_module(f"headrace.commands.{module}"), attribute)
    app.info.cls, app.rich_markup_mode = Noun, None
    for verb in app.registered_commands:
        if verb.cls is TyperCommand:
            verb.cls = Command
    return get_group(app)
