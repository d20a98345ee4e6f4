"""The user's file of profiles, each of which says how to reach one cluster. It may hold secrets."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import msgspec

from headrace.cli.options import NAME_OF_A_PROFILE, profiles_path
from headrace.errors import CommandFailed

FORMAT_VERSION = 1

_Name = Annotated[str, msgspec.Meta(pattern=NAME_OF_A_PROFILE)]
_Text = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00]+\Z")]


class Profile(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Each field is the option of that name. Paths are absolute."""

    directory: _Text | None = None
    bootstrap: _Text | None = None
    client_config: _Text | None = None
    config: _Text | None = None
    settings: dict[str, str] = {}


class _Version(msgspec.Struct):
    format_version: int


class Profiles(_Version, forbid_unknown_fields=True):
    current: str | None = None
    profiles: dict[_Name, Profile] = {}

    def named(self, name: str) -> Profile:
        if name not in self.profiles:
            raise CommandFailed(f"There is no profile {name!r}; `headrace profile list` shows them.")
        return self.profiles[name]


def load() -> Profiles:
    path = profiles_path()
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Version).format_version) != FORMAT_VERSION:
            raise CommandFailed(f"{path} has format version {version}, and this Headrace reads {FORMAT_VERSION}.")
        return msgspec.json.decode(text, type=Profiles)
    except FileNotFoundError:
        return Profiles(FORMAT_VERSION)
    except OSError as error:
        raise CommandFailed(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CommandFailed(f"Cannot read {path}: it is not saved as UTF-8.") from None
    except msgspec.DecodeError as error:
        raise CommandFailed(f"Cannot read {path}: {error}.") from None


@contextmanager
def edited() -> Iterator[Profiles]:
    """Commands take turns, so that none undoes another's change. A crash leaves the old file or the new."""
    path = Path(os.path.realpath(profiles_path()))  # A link stays a link.
    try:
        with ExitStack() as stack:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield (profiles := load())
            content = msgspec.json.format(msgspec.json.encode(profiles)) + b"\n"
            descriptor, draft = tempfile.mkstemp(dir=path.parent)  # Only its owner can read it.
            stack.callback(Path(draft).unlink, missing_ok=True)
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            Path(draft).replace(path)
    except OSError as error:
        raise CommandFailed(f"Cannot write {path}: {error.strerror}.") from None
    except UnicodeEncodeError:
        raise CommandFailed("A profile holds only UTF-8 text.") from None
