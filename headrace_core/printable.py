"""Text that a client chose, made safe to show."""


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)  # Clients choose names, and a terminal obeys control codes.
