"""Finds kcat, or unpacks Debian's package of it into the cache. Neither needs root."""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.testbed.cache import cached
from benchmarks.testbed.errors import TestbedError
from benchmarks.testbed.processes import run

_LAUNCHER = """\
#!/bin/sh
here=$(dirname "$0")
for libraries in "$here"/lib/*-linux-* "$here"/usr/lib/*-linux-*; do
    export LD_LIBRARY_PATH="$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
exec "$here/usr/bin/kcat" "$@"
"""


def kcat_path() -> str:
    return shutil.which("kcat") or str(cached("kcat", _unpack_debian_packages) / "kcat")


def _unpack_debian_packages(directory: Path) -> None:
    if not shutil.which("apt-get"):
        raise TestbedError("The tests need kcat: install it with this system's package manager, so that it is on PATH.")
    print("Downloading kcat with apt.", file=sys.stderr)
    # With package lists and archives of its own, apt installs nothing and needs no lock of the system's.
    with tempfile.TemporaryDirectory() as scratch:
        lists, archives = Path(scratch, "lists"), Path(scratch, "archives")
        for downloads in (lists, archives):
            (downloads / "partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={lists}", f"-oDir::Cache={scratch}", "-oDebug::NoLocking=true"]
        run([*apt, "update"], timeout_s=600)
        run([*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", "kcat"], timeout_s=600)
        for package in archives.glob("*.deb"):
            run(["dpkg-deb", "--extract", package, directory])
    launcher = directory / "kcat"
    launcher.write_text(_LAUNCHER)
    launcher.chmod(0o755)
    run([launcher, "-V"])
