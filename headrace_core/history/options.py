"""Names a history in plain text, as Spark's options must."""

from collections.abc import Mapping
from pathlib import Path

from headrace_core.history.directory import DirectoryHistory
from headrace_core.history.quorum import QuorumHistory
from headrace_core.history.reader import History, HistoryUnreadable

TLS_OPTIONS = "ssl_certificate", "ssl_key", "ssl_ca"
"""The paths of PEM files, where the controllers need TLS."""


def open_history(options: Mapping[str, str]) -> History:
    """From `directory`, or else from `voters`, which are addresses with commas, and their `secret`."""
    if "directory" in options:
        return DirectoryHistory(Path(options["directory"]))
    if "voters" not in options or "secret" not in options:
        raise HistoryUnreadable("Give the option 'directory', or both 'voters' and 'secret'.")
    voters = [voter.strip().rpartition("@")[2] for voter in options["voters"].split(",")]
    files = [options.get(name, "") for name in TLS_OPTIONS]
    return QuorumHistory(voters, options["secret"], files if any(files) else ())
