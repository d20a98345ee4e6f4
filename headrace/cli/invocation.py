"""The options that commands have in common. `command_types` sets them for as long as a command runs."""

from dataclasses import dataclass


@dataclass
class Invocation:
    as_json: bool = False
    profile: str | None = None
    is_confirmed: bool = False


current = Invocation()
