"""Addresses as people write them: `host:port`, with an IPv6 host in brackets."""

import re

HOST_PATTERN = r"(?P<host>\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_][A-Za-z0-9_.-]{0,252})"
_ADDRESS = re.compile(HOST_PATTERN + r":(?P<port>[0-9]{1,5})")
WILDCARD_HOSTS = ("0.0.0.0", "::")


def split_address(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if match is None or not 0 < int(match["port"]) < 65536:
        raise ValueError(f"{address!r} is not of the form HOST:PORT")
    return match["host"].strip("[]"), int(match["port"])


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
