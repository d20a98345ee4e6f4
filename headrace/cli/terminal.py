"""What is only for the person who watches: progress, remarks and questions. All go to the standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from headrace.cli import invocation
from headrace.errors import CommandFailed

if TYPE_CHECKING:
    from rich.progress import Progress

Advance = Callable[[str, float | None], None]
"""Takes what is going on, and the share of the work that is done, if that is known."""

_shown: list["Progress"] = []


@contextmanager
def progress(activity: str) -> Iterator[Advance]:
    """One line that leaves nothing behind, and only at a terminal."""
    if not sys.stderr.isatty():
        yield lambda activity, share: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TaskProgressColumn(), TimeElapsedColumn()
    display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = display.add_task(activity, total=None)

    def advance(activity: str, share: float | None) -> None:
        display.update(task, description=activity, completed=share, total=None if share is None else 1)

    _shown.append(display)
    try:
        with display:
            yield advance
    finally:
        _shown.pop()


def progress_hidden() -> AbstractContextManager[None]:
    """For writing to the same terminal."""
    return _hidden(_shown[-1]) if _shown else nullcontext()


@contextmanager
def _hidden(display: "Progress") -> Iterator[None]:
    display.stop()
    yield
    display.start()


def remark(sentence: str) -> None:
    with progress_hidden():
        print(sentence, file=sys.stderr, flush=True)


def confirm(deed: str, profile: str | None = None) -> None:
    """Raises `CommandFailed` if the user declines. A script, whose input is no terminal, is not asked."""
    if invocation.current.is_confirmed or not sys.stdin.isatty():
        return
    print(f"{deed}{f', under the profile {profile}' if profile else ''}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
        raise CommandFailed("Nothing was changed.")
