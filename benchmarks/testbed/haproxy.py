"""Finds HAProxy, or unpacks Debian's package of it into the cache. Neither needs root."""

import shutil
from pathlib import Path

from benchmarks.testbed.cache import cached
from benchmarks.testbed.debian import unpack_packages
from benchmarks.testbed.processes import run


def haproxy_command() -> list[str]:
    if path := shutil.which("haproxy"):
        return [path]
    return _command_in(cached("haproxy", _unpack_debian_packages))


def _command_in(directory: Path) -> list[str]:
    libraries = ":".join(str(each) for folder in ("lib", "usr/lib") for each in directory.glob(f"{folder}/*-linux-*"))
    return ["env", f"LD_LIBRARY_PATH={libraries}", str(directory / "usr/sbin/haproxy")]


def _unpack_debian_packages(directory: Path) -> None:
    unpack_packages(["haproxy"], directory)
    run([*_command_in(directory), "-v"])
