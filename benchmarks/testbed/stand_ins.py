"""Images that stand in for official ones, so that tests need no image registry."""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.testbed.cache import cached
from benchmarks.testbed.debian import unpack_packages
from benchmarks.testbed.java import java_path
from benchmarks.testbed.processes import run

PYTHON_IMAGE = "headrace-stand-in/python"
PYTHON_VERSION = (3, 11)
_DEBIAN_RELEASE = "bookworm"


def python_archive() -> Path:
    """The files of a minimal Debian with its Python. Making them takes root."""
    return cached(f"debian-{_DEBIAN_RELEASE}-python", _bootstrap_debian) / "root.tar"


def import_python() -> None:
    path = "ENV PATH=/usr/sbin:/usr/bin:/sbin:/bin"
    run(["docker", "import", "--change", path, python_archive(), PYTHON_IMAGE], timeout_s=600)


def wrap_program(program: Path) -> str:
    """Builds an image that runs `program`, and returns its name. `import_python` comes first."""
    name = f"headrace-stand-in/{program.name}"
    with tempfile.TemporaryDirectory() as context:
        shutil.copy(program, context)
        lines = [f"FROM {PYTHON_IMAGE}", f"COPY {program.name} /usr/bin/", f'ENTRYPOINT ["{program.name}"]']
        Path(context, "Dockerfile").write_text("\n".join(lines))
        run(["docker", "build", "--tag", name, context], timeout_s=600)
    return name


def wrap_java() -> str:
    """Builds an image with this machine's Java where Temurin's has it, and returns its name."""
    name = "headrace-stand-in/java"
    with tempfile.TemporaryDirectory() as context:
        home, unneeded = Path(java_path()).resolve().parents[1], shutil.ignore_patterns("jmods", "docs", "src.zip")
        shutil.copytree(home, Path(context, "java"), ignore=unneeded)
        Path(context, "Dockerfile").write_text("FROM scratch\nCOPY java /opt/java/openjdk")
        run(["docker", "build", "--tag", name, context], timeout_s=600)
    return name


def _bootstrap_debian(directory: Path) -> None:
    tool = cached("debootstrap", partial(unpack_packages, ["debootstrap"])) / "usr"
    print("Making a base image with debootstrap, which takes a minute or two.", file=sys.stderr)
    root = directory / "root"
    debootstrap = ["env", f"DEBOOTSTRAP_DIR={tool}/share/debootstrap", f"{tool}/sbin/debootstrap"]
    run([*debootstrap, "--variant=minbase", "--include=python3,python3-venv", _DEBIAN_RELEASE, root], timeout_s=1200)
    run(["tar", "-C", root, "--exclude=./var/cache/apt", "-cf", directory / "root.tar", "."])
    shutil.rmtree(root)
