"""The `headrace` command, and how it ends. Each verb imports what it needs when it runs."""

import gc
import io
import os
import re
import signal
import sys
from collections.abc import Sequence

_ALLOCATIONS_PER_COLLECTION = 20_000
_STATUS_OF_CTRL_C = 128 + signal.SIGINT
_SERVERS = ["up"], ["run"], ["cluster", "up"], ["node", "run"]


def main() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)  # Before most imports, which make many objects and little garbage.
    _heed_sigterm(sys.argv[1:])
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # It was closed before the start.
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # A name need not fit the terminal's encoding.
    sys.exit(execute(sys.argv[1:]))


def execute(words: Sequence[str]) -> int:
    """Returns the exit status."""
    try:
        status, sentence = _attempt(words)
    except KeyboardInterrupt:
        status, sentence = _STATUS_OF_CTRL_C, ""
    if sentence or status == _STATUS_OF_CTRL_C:
        print(sentence or "Interrupted.", file=sys.stderr)
    return status


def _attempt(words: Sequence[str]) -> tuple[int, str]:
    import typer

    from headrace.cli import completion, tree
    from headrace.errors import CommandFailed, Misuse
    from headrace_core.errors import CannotStart

    completion.prepare()
    words = tree.with_options_after_the_verb(words)
    try:
        return tree.build(*words[:1]).main(words, prog_name="headrace", standalone_mode=False) or 0, ""
    except Misuse as misuse:
        return misuse.STATUS, str(misuse)
    except (CannotStart, CommandFailed) as failure:
        return 1, str(failure)
    except typer.Abort:
        return 1, "No answer was given, so nothing was changed."
    except typer.TyperException as misuse:
        context = getattr(misuse, "ctx", None)
        return misuse.exit_code, _one_sentence(misuse.format_message(), context.command_path if context else "headrace")


def _one_sentence(message: str, command: str) -> str:
    joined = re.sub(
        r"\. ([A-Z])", lambda start: f"; {start[1].lower()}", " ".join(message.replace("Value error, ", "").split())
    )
    return joined if joined.endswith("?") else f"{joined.removesuffix('.')}; see `{command} --help`."


def _heed_sigterm(words: list[str]) -> None:
    # The kernel spares process 1 a signal's default action, so the image starts it with SIGTERM blocked. A server has
    # nothing to finish until it installs a handler of its own.
    if os.getpid() == 1:
        status = 0 if words[:1] in _SERVERS or words[:2] in _SERVERS else 128 + signal.SIGTERM
        signal.signal(signal.SIGTERM, lambda *_: os._exit(status))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
