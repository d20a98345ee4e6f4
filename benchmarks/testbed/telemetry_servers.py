"""Prometheus from Debian's package, and Jaeger from its source."""

import shutil
import sys
from functools import partial
from pathlib import Path

from benchmarks.testbed.cache import cached
from benchmarks.testbed.debian import unpack_packages
from benchmarks.testbed.errors import TestbedError
from benchmarks.testbed.processes import run

_JAEGER_PACKAGE = "github.com/jaegertracing/jaeger/cmd/jaeger"
_JAEGER_MODULE_VERSION = "v1.75.0"  # Its `cmd/jaeger` is Jaeger 2.12.0.


def promtool_path() -> Path:
    return Path(shutil.which("promtool") or prometheus_path().with_name("promtool"))


def prometheus_path() -> Path:
    return cached("prometheus", partial(unpack_packages, ["prometheus"])) / "usr/bin/prometheus"


def jaeger_path() -> Path:
    """This build has the API, and no web page."""
    return cached(f"jaeger-{_JAEGER_MODULE_VERSION}", _build_jaeger) / "jaeger"


def _build_jaeger(directory: Path) -> None:
    if not shutil.which("go"):
        raise TestbedError("Building Jaeger needs `go` on PATH.")
    print("Building Jaeger, which takes about five minutes.", file=sys.stderr)
    go = ["env", "CGO_ENABLED=0", "go", "-C", str(directory)]
    run([*go, "mod", "init", "jaeger"])
    run([*go, "get", "-tool", f"{_JAEGER_PACKAGE}@{_JAEGER_MODULE_VERSION}"], timeout_s=1200)
    run([*go, "build", "-o", "jaeger", _JAEGER_PACKAGE], timeout_s=3600)
