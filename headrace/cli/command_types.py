"""What every command has without saying so: `--json`, `--profile`, `--yes`, and examples in its help.

A command's examples are the lines of its docstring that start with `$ `.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption
from typer.main import get_command

from headrace.cli import invocation, output
from headrace.cli.completion import profile_names
from headrace.cli.invocation import Invocation
from headrace.errors import Misuse

_PROMPT = "$ "
_EXAMPLES_OF_A_NOUN = 3
_PLACEHOLDERS = {
    "<int range>": "N",
    "<float range>": "N",
    "<list[int]>": "N",
    "<path>": "PATH",
    "<str>": "TEXT",
    "<list[str]>": "TEXT",
}
_RANGE = re.compile(r"(; )?([0-9.]+<=x<=|x>=)[0-9.]+(; )?")


class Command(TyperCommand):
    """It takes `--profile` if it takes `--dir`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.help, self.examples = _split_examples(self.help)
        self.params += [_common_options()[name] for name in self._common_names()]

    def _common_names(self) -> list[str]:
        return ["profile", "as_json"] if any("--dir" in each.opts for each in self.params) else ["as_json"]

    def invoke(self, ctx: Any) -> None:
        invocation.current = Invocation(**{name: ctx.params.pop(name) for name in self._common_names()})
        try:
            super().invoke(ctx)
        finally:
            output.end_document()  # Even a failure may have findings, or have done part of its work.
            invocation.current = Invocation()

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *map(_in_capitals, self._arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        if self._arguments:
            with formatter.section("Arguments"):
                formatter.write_dl([(_in_capitals(each), each.help or "") for each in self._arguments])
        records = [each.get_help_record(ctx) for each in self.get_params(ctx) if isinstance(each, TyperOption)]
        with formatter.section("Options"):
            formatter.write_dl([_in_plain_words(*each) for each in records if each is not None])

    @property
    def _arguments(self) -> list[TyperArgument]:
        return [each for each in self.params if isinstance(each, TyperArgument)]

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(self.examples, formatter)


class Destroying(Command):
    """It may call `confirm`."""

    def _common_names(self) -> list[str]:
        return ["is_confirmed", *super()._common_names()]


class Local(Command):
    """Its `--dir` is a place for files, and not a way to find a cluster."""

    def _common_names(self) -> list[str]:
        return [name for name in super()._common_names() if name != "profile"]


class LocalDestroying(Local, Destroying):
    pass


class Noun(TyperGroup):
    """Without examples of its own, it shows those of its first verbs."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.help, self.examples = _split_examples(self.help)
        of_verbs = [line for each in self.commands.values() if isinstance(each, Command) for line in each.examples[:1]]
        self.examples = self.examples or of_verbs[:_EXAMPLES_OF_A_NOUN]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args and not ctx.resilient_parsing:
            output.say(ctx.get_help())
            raise typer.Exit(Misuse.STATUS)
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Typer would cut each description short."""
        with formatter.section("Commands"):
            formatter.write_dl([(name, (each.help or "").partition("\n\n")[0]) for name, each in self.commands.items()])

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        super().format_epilog(ctx, formatter)
        _write_examples(self.examples, formatter)


@cache
def _common_options() -> dict[str | None, Any]:
    holder = typer.Typer(add_completion=False)

    @holder.command()
    def declare(
        profile: Annotated[
            str | None, typer.Option(metavar="NAME", help="The cluster of this profile.", autocompletion=profile_names)
        ] = None,
        is_confirmed: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even at a terminal.")] = False,
        as_json: Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")] = False,
    ) -> None: ...

    return {each.name: each for each in get_command(holder).params}


def _in_capitals(argument: TyperArgument) -> str:
    """As the manual writes it."""
    name = argument.metavar or str(argument.name).upper()
    return name if argument.required else f"[{name}]"


def _in_plain_words(term: str, description: str) -> tuple[str, str]:
    """Typer names Python's types, and gives ranges that are mostly those of an integer. A refusal says the limit."""
    for python_type, placeholder in _PLACEHOLDERS.items():
        term = term.replace(python_type, placeholder)
    return term, _RANGE.sub("", description).removesuffix("[]").rstrip()


def _split_examples(text: str | None) -> tuple[str, list[str]]:
    lines = (text or "").splitlines()
    examples = [line.removeprefix(_PROMPT) for line in lines if line.startswith(_PROMPT)]
    return "\n".join(line for line in lines if not line.startswith(_PROMPT)).strip(), examples


def _write_examples(examples: Sequence[str], formatter: Any) -> None:
    with formatter.section("Examples"):
        for example in examples:
            formatter.write(f"  {example}\n")  # Never wrapped, so that it can be pasted.
