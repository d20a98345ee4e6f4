"""Finds a local cluster by the `cluster.json` that `headrace up` writes."""

import json
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from headrace.errors import CommandFailed, Misuse

DEFAULT_DIRECTORY = Path("headrace-data")
CLUSTER_FILE = "cluster.json"
MAX_BROKERS = 32
_DEFAULT_BOOTSTRAP = "127.0.0.1:9092"


def find_cluster(directory: Path | None, bootstrap: str | None) -> str:
    """The bootstrap addresses. With neither option, those of the default directory, or else the default port."""
    if directory and bootstrap:
        raise Misuse("Give either --dir or --bootstrap, not both.")
    path = (directory or DEFAULT_DIRECTORY) / CLUSTER_FILE
    if bootstrap or (directory is None and not path.exists()):
        return bootstrap or _DEFAULT_BOOTSTRAP
    return str(_read_cluster_file(path, "bootstrap"))


def find_quorum(directory: Path | None, given: Mapping[str, str]) -> dict[str, str]:
    """Settings that name the voters and the secret: those given, or else those of a local cluster's processes."""
    if directory is None and "controller.quorum.voters" in given:
        return dict(given)
    command = _read_cluster_file((directory or DEFAULT_DIRECTORY) / CLUSTER_FILE, "processes")[0]["command"]
    return dict(word.split("=", 1) for flag, word in pairwise(command) if flag == "--set")


def _read_cluster_file(path: Path, key: str) -> Any:
    try:
        return json.loads(path.read_bytes())[key]
    except (OSError, ValueError, KeyError):
        raise CommandFailed(f"{path} describes no cluster; start one with `headrace up --dir {path.parent}`.") from None
