"""Finds Chromium, or unpacks Debian's package of it into the cache. Neither needs root."""

import shutil
import sys
from pathlib import Path

from benchmarks.testbed.cache import cached
from benchmarks.testbed.debian import unpack_packages
from benchmarks.testbed.errors import TestbedError
from benchmarks.testbed.processes import run

QUIET_OPTIONS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
"""With these it reaches for nothing but loopback."""

_LAUNCHER = """\
#!/bin/sh
here=$(dirname "$0")
for libraries in "$here"/lib/*-linux-* "$here"/usr/lib/*-linux-* "$here"/usr/lib/*-linux-*/pulseaudio; do
    export LD_LIBRARY_PATH="$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
[ -e /etc/fonts/fonts.conf ] || export FONTCONFIG_PATH="$here/etc/fonts" XDG_DATA_HOME="$here/usr/share"
exec "$here/usr/lib/chromium/chromium" "$@"
"""


def chromium_path() -> str:
    return shutil.which("chromium") or str(cached("chromium", _unpack_debian_packages) / "chromium")


def _unpack_debian_packages(directory: Path) -> None:
    unpack_packages(["chromium"], directory)
    launcher = directory / "chromium"
    launcher.write_text(_LAUNCHER)
    launcher.chmod(0o755)
    run([launcher, "--version"])


if __name__ == "__main__":
    try:
        print(f"Chromium: {chromium_path()}")
    except TestbedError as error:
        sys.exit(str(error))
