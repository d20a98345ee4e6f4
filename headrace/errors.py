"""How a command, or a client that works for one, says that it has failed."""


class CommandFailed(Exception):
    """The message is one sentence for the user."""


class Misuse(CommandFailed):
    """The words of the call are wrong, whatever state the cluster is in."""

    STATUS = 2


def require_text(argument: str, what: str) -> None:
    """An argument may be any bytes."""
    try:
        argument.encode()
    except UnicodeEncodeError:
        raise CommandFailed(f"{what} is not UTF-8 text.") from None


def require_printable(argument: str, what: str) -> str:
    if not argument.isprintable():
        raise CommandFailed(f"{what} is not printable text.")
    return argument
