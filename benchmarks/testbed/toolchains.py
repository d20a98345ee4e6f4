"""Our programs in Go and JavaScript, and other releases of Python packages, each built or installed into the cache."""

import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks.testbed.cache import cached, digest
from benchmarks.testbed.errors import TestbedError
from benchmarks.testbed.processes import run

_GO_PACKAGE = "go-nocgo=1.26.3"
_NODE_PACKAGE = "nodejs=26.10.0"


def go_program(module: Path) -> Path:
    """The executable of a module's main package. Its `go.mod` and `go.sum` pin what it imports."""

    def build(directory: Path) -> None:
        go = conda_program("go", _GO_PACKAGE)
        print(f"Building {module} with Go.", file=sys.stderr)
        run(["env", "CGO_ENABLED=0", go, "-C", module, "build", "-buildvcs=false", "-o", directory / "program"], 1200)

    return cached(f"go-{_digest_of(module.glob('*.*'))}", build) / "program"


def node_command(script: Path) -> list[str | Path]:
    """The command that runs a script with the packages that the `package-lock.json` beside it pins."""
    node = conda_program("node", _NODE_PACKAGE)
    manifests = list(script.parent.glob("package*.json"))

    def install(directory: Path) -> None:
        print(f"Installing the packages of {script} with npm.", file=sys.stderr)
        for manifest in manifests:
            shutil.copy(manifest, directory)
        path = f"PATH={node.parent}{os.pathsep}{os.environ['PATH']}"
        run(["env", path, "npm", "ci", "--prefix", directory, "--ignore-scripts", "--no-audit", "--no-fund"], 600)

    packages = cached(f"npm-{_digest_of(manifests)}", install) / "node_modules"
    return ["env", f"NODE_PATH={packages}", node, script]


def python_packages(requirement: str) -> Path:
    """A directory to put first on a process's PYTHONPATH."""

    def install(directory: Path) -> None:
        uv = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable]
        run([*uv, "--quiet", "--no-deps", "--compile-bytecode", "--target", directory, requirement], timeout_s=600)

    return cached(f"{sys.implementation.cache_tag}-{requirement.replace('==', '-')}", install)


def conda_program(name: str, conda_package: str) -> Path:
    """The user's own, or else conda-forge's."""
    if path := shutil.which(name):
        return Path(path)

    def install(directory: Path) -> None:
        if not shutil.which("micromamba"):
            raise TestbedError(f"The tests need `{name}` on PATH, or `micromamba` to install it with.")
        print(f"Downloading {conda_package} with micromamba.", file=sys.stderr)
        run(["micromamba", "create", "-qy", "-p", directory / "prefix", "-c", "conda-forge", conda_package], 1200)

    return cached(conda_package.replace("=", "-"), install) / "prefix" / "bin" / name


def _digest_of(files: Iterable[Path]) -> str:
    return digest(*(file.read_text() for file in sorted(files)))
