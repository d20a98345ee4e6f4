"""Which cluster a command means. What the command line names wins, then a profile, then the default directory."""

import os
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from headrace.cli import invocation
from headrace.cli.options import profiles_path
from headrace.errors import CommandFailed
from headrace.local.cluster_file import find_cluster, find_quorum
from headrace.variables import PROFILE_VARIABLE

if TYPE_CHECKING:
    from headrace.cli.profiles import Profile
    from headrace.clients.cluster import ClusterClient
    from headrace_core.settings import Settings

VOTERS = "controller.quorum.voters"


def chosen_profile() -> "tuple[str, Profile] | None":
    name = invocation.current.profile
    if name is None:
        name = os.environ.get(PROFILE_VARIABLE) or None
    if name is None and not os.path.lexists(profiles_path()):
        return None
    from headrace.cli import profiles

    known = profiles.load()
    name = known.current if name is None else name
    return None if name is None else (name, known.named(name))


def client_profile(directory: Path | None, bootstrap: str | None) -> str | None:
    """The name of the profile that gives a Kafka client its address, if one does."""
    return None if directory or bootstrap or (chosen := chosen_profile()) is None else chosen[0]


def operator_profile(directory: Path | None, config: Path | None, assignments: list[str] | None) -> str | None:
    """Likewise for an operator. Voters in a variable give way only to `--profile`."""
    from headrace import sources

    variables = os.environ if invocation.current.profile is None else {}
    return None if VOTERS in sources.gather(config, assignments or [], variables) else client_profile(directory, None)


def find_client(directory: Path | None, bootstrap: str | None, client_config: Path | None) -> tuple[str, Path | None]:
    """A profile's credentials go to another address only if `--profile` says so."""
    has_address = bool(directory or bootstrap)
    if (has_address and invocation.current.profile is None) or (chosen := chosen_profile()) is None:
        return find_cluster(directory, bootstrap), client_config
    name, profile = chosen
    if not has_address:
        directory, bootstrap = _path(profile.directory), profile.bootstrap
        if not (directory or bootstrap):
            raise CommandFailed(f"The profile {name} has no --bootstrap, which this command needs.")
    return find_cluster(directory, bootstrap), client_config or _path(profile.client_config)


def find_operator(directory: Path | None, config: Path | None, assignments: list[str] | None) -> "Settings":
    """A local cluster's own settings take the place of all others but those of `--set`."""
    from headrace import sources

    if operator_profile(directory, config, assignments) and (chosen := chosen_profile()):
        return settings_of(*chosen, config, assignments or [])
    found = find_quorum(directory, sources.gather(config, assignments or []))
    return sources.validate(found | sources.gather(None, assignments or [], {}))


def settings_of(
    name: str, profile: "Profile", config: Path | None = None, assignments: Sequence[str] = ()
) -> "Settings":
    """Variables play no part, since they may be meant for another cluster."""
    from headrace import sources

    given = sources.gather(_path(profile.config), [], {}) | profile.settings | sources.gather(config, assignments, {})
    if profile.directory is None and VOTERS not in given:
        raise CommandFailed(f"The profile {name} has neither --dir nor the setting '{VOTERS}'.")
    return sources.validate(find_quorum(_path(profile.directory), given) | sources.gather(None, assignments, {}))


def run_as_operator(
    work: "Callable[[ClusterClient], Awaitable[None]]",
    directory: Path | None,
    config: Path | None,
    assignments: list[str] | None,
    *,
    during_restore: bool = False,
    tenant: str = "default",
    destroys: str | None = None,
) -> None:
    """`destroys` is the deed that the user is asked to confirm."""
    from headrace.cli.terminal import confirm
    from headrace.clients.cluster import with_client

    settings = find_operator(directory, config, assignments)
    if destroys:
        confirm(destroys, operator_profile(directory, config, assignments))
    with_client(settings, work, during_restore=during_restore, tenant=tenant)


def _path(text: str | None) -> Path | None:
    return None if text is None else Path(text)
