"""Unpacks Debian's packages into a directory. That needs no root, and starts no service."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.testbed.cache import cached
from benchmarks.testbed.errors import TestbedError
from benchmarks.testbed.processes import run


def debian_command(name: str, package: str) -> list[str]:
    """That runs the user's own program of that name, or else the package's from the cache."""
    if path := shutil.which(name):
        return [path]
    root = cached(package, partial(unpack_packages, [package]))
    libraries = ":".join(str(each) for folder in ("lib", "usr/lib") for each in root.glob(f"{folder}/*-linux-*"))
    return ["env", f"LD_LIBRARY_PATH={libraries}", str(next(root.glob(f"**/*bin/{name}")))]


def unpack_packages(names: Sequence[str], directory: Path) -> None:
    """With whatever they depend on that this system lacks."""
    listed = ", ".join(names)
    if not shutil.which("apt-get"):
        raise TestbedError(f"The tests need {listed} on PATH: use this system's package manager.")
    print(f"Downloading {listed} with apt.", file=sys.stderr)
    # With package lists and archives of its own, apt installs nothing and needs no lock of the system's.
    with tempfile.TemporaryDirectory() as scratch:
        lists, archives = Path(scratch, "lists"), Path(scratch, "archives")
        for downloads in (lists, archives):
            (downloads / "partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={lists}", f"-oDir::Cache={scratch}", "-oDebug::NoLocking=true"]
        run([*apt, "update"], timeout_s=600)
        run([*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *names], timeout_s=600)
        for package in archives.glob("*.deb"):
            run(["dpkg-deb", "--extract", package, directory])
