"""`headrace profile`: names for clusters. `profiles` keeps them, and `connections` applies them."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.command_types import Destroying, Local
from headrace.cli.completion import profile_names
from headrace.cli.connections import VOTERS, chosen_profile
from headrace.cli.options import NAME_OF_A_PROFILE, Assignments, Bootstrap, ClientConfig, ConfigFile
from headrace.cli.output import say
from headrace.cli.tables import Column, print_table, yes_or_no
from headrace.cli.terminal import confirm
from headrace.errors import CommandFailed, Misuse

if TYPE_CHECKING:
    from headrace.cli.profiles import Profile

app = typer.Typer(help="Keep the ways to reach clusters under names.")

_NAME = typer.Argument(help="The profile.", autocompletion=profile_names)
_ENDINGS_OF_PATHS = ".file", ".location"
_SECRETS = "cluster.secret", "diskless.store.options"


@app.command(cls=Local)
def create(
    name: Annotated[str, typer.Argument(help="Letters, digits, '.', '_' and '-'.")],
    directory: Annotated[Path | None, typer.Option("--dir", help="The directory of a local cluster.")] = None,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    use: Annotated[bool, typer.Option("--use", help="Also make it the current one.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Write over one of that name.")] = False,
) -> None:
    """Save the options that find a cluster.

    Topics and groups need --dir or --bootstrap. The other commands need --dir, or settings with the voters and the
    cluster secret.

    $ headrace profile create local --dir headrace-data --use
    $ headrace profile create east --bootstrap kafka.example:9092 --client-config east.properties --config east.toml
    """
    from headrace.cli import profiles

    if not re.match(NAME_OF_A_PROFILE, name):
        raise Misuse(f"A profile's name is up to 64 letters, digits, '.', '_' and '-', and not {name!r}.")
    profile = _checked(directory, bootstrap or None, client_config, config, assignments or [])
    with profiles.edited() as known:
        if name in known.profiles and not replace:
            raise CommandFailed(f"The profile {name} exists; give --replace to write over it.")
        known.profiles[name] = profile
        known.current = name if use else known.current
    is_current = known.current == name
    outlook = "Commands now use it" if is_current else f"Give --profile {name}, or run `headrace profile use {name}`"
    say(f"Saved {name}. {outlook}.", profile=name, current=is_current)


@app.command()
def use(
    name: Annotated[str | None, _NAME] = None,
    none: Annotated[bool, typer.Option("--none", help="Return to the default directory.")] = False,
) -> None:
    """Choose the profile of the commands that name no cluster.

    $ headrace profile use east
    $ headrace profile use --none
    """
    from headrace.cli import profiles

    if none == (name is not None):
        raise Misuse("Give either a profile or --none.")
    with profiles.edited() as known:
        if name is not None:
            known.named(name)
        known.current = name
    say(f"Commands now use {name or 'no profile'}.", current=name)


@app.command("list")
def list_profiles() -> None:
    """Show every profile.

    $ headrace profile list
    """
    from headrace.cli import profiles

    known = profiles.load()
    rows = [
        (name, name == known.current, each.directory, each.bootstrap, each.config, each.settings.get(VOTERS))
        for name, each in sorted(known.profiles.items())
    ]
    headings = "Profile", Column("Current", "current", yes_or_no), "Directory", "Bootstrap", "Config", "Voters"
    print_table("profiles", headings, rows)


@app.command()
def describe(name: Annotated[str | None, _NAME] = None) -> None:
    """Show a profile, by default the one in use, without its secrets.

    $ headrace profile describe east
    """
    from headrace.cli import profiles

    if (chosen := chosen_profile() if name is None else (name, profiles.load().named(name))) is None:
        raise CommandFailed("No profile is in use, so name one.")
    name, each = chosen
    paths = {"--dir": each.directory, "--client-config": each.client_config, "--config": each.config}
    rows = [(option, value) for option, value in {"--bootstrap": each.bootstrap, **paths}.items() if value]
    rows += [("--set", f"{key}={'(hidden)' if key in _SECRETS else value}") for key, value in each.settings.items()]
    say(f"Profile: {name}\n", profile=name)
    print_table("options", ("Option", "Value"), rows)


@app.command(cls=Destroying)
def delete(name: Annotated[str, _NAME]) -> None:
    """Delete a profile. Its cluster is not touched.

    $ headrace profile delete east
    """
    from headrace.cli import profiles

    profiles.load().named(name)
    confirm(f"Delete the profile {name}")
    with profiles.edited() as known:
        known.profiles.pop(name, None)
        known.current = None if known.current == name else known.current
    say(f"Deleted {name}.", deleted=name)


def _checked(
    directory: Path | None, bootstrap: str | None, client_config: Path | None, config: Path | None, sets: list[str]
) -> "Profile":
    """The cluster need not be running, but the files must be there."""
    from headrace import sources
    from headrace.cli.profiles import Profile

    given = sources.gather(config, sets, {})
    sources.validate(given)
    if directory and (bootstrap or given):
        raise Misuse("--dir goes with none of --bootstrap, --config and --set.")
    if not (directory or bootstrap or VOTERS in given):
        raise Misuse(f"Give --dir, --bootstrap or the setting '{VOTERS}'.")
    if client_config:
        sources.read_text(client_config)
    settings = {
        key: str(Path(value).absolute()) if value and key.endswith(_ENDINGS_OF_PATHS) else value
        for key, value in sources.gather(None, sets, {}).items()
    }
    return Profile(_absolute(directory), bootstrap, _absolute(client_config), _absolute(config), settings)


def _absolute(path: Path | None) -> str | None:
    return None if path is None else str(path.absolute())
