"""Finds kcat, or unpacks Debian's package of it into the cache. Neither needs root."""

import shutil
from pathlib import Path

from benchmarks.testbed.cache import cached
from benchmarks.testbed.debian import unpack_packages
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
    unpack_packages(["kcat"], directory)
    launcher = directory / "kcat"
    launcher.write_text(_LAUNCHER)
    launcher.chmod(0o755)
    run([launcher, "-V"])
