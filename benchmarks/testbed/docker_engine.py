"""A Docker engine with Compose: the one that answers `docker info`, or else Debian's, started here."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.testbed.cache import cached
from benchmarks.testbed.debian import unpack_packages
from benchmarks.testbed.errors import TestbedError
from benchmarks.testbed.processes import run
from benchmarks.testbed.waiting import wait_until

_COMPOSE_VERSION = "5.5.1"


@dataclass(frozen=True)
class DockerEngine:
    variables: Mapping[str, str] = field(default_factory=dict)
    prefix: Sequence[str] = ()

    def command(self, *words: str | Path) -> list[str]:
        """Runs `words` where they reach the engine and the ports that it publishes."""
        return [*self.prefix, "env", *(f"{key}={value}" for key, value in self.variables.items()), *map(str, words)]

    def succeeds(self, *words: str) -> bool:
        return subprocess.run(self.command(*words), capture_output=True).returncode == 0


@contextmanager
def docker_engine() -> Iterator[DockerEngine]:
    with _any_engine() as engine:
        if engine.succeeds("docker", "compose", "version"):
            yield engine
        else:
            configuration = cached(f"docker-compose-{_COMPOSE_VERSION}", _install_compose)
            yield DockerEngine({**engine.variables, "DOCKER_CONFIG": str(configuration)}, engine.prefix)


@contextmanager
def _any_engine() -> Iterator[DockerEngine]:
    if DockerEngine().succeeds("docker", "info"):
        yield DockerEngine()
    elif os.geteuid() == 0:
        with tempfile.TemporaryDirectory(prefix="docker-") as directory, _own_engine(Path(directory)) as engine:
            yield engine
    else:
        raise TestbedError("No engine answers `docker info`. Start one, or run this as root to have one started.")


@contextmanager
def _own_engine(directory: Path) -> Iterator[DockerEngine]:
    """It has a network namespace of its own, so it changes no rule of the machine's, and reaches no registry."""
    programs = cached("docker-engine", _unpack_engine) / "usr"
    (modules,) = programs.glob("lib/*/xtables")
    client = {
        "PATH": os.pathsep.join([os.environ["PATH"], f"{programs}/bin", f"{programs}/sbin"]),
        "DOCKER_HOST": f"unix://{directory}/socket",
    }
    server = {"XTABLES_LIBDIR": str(modules), "LD_LIBRARY_PATH": str(modules.parent)}
    (directory / "config.json").write_text("{}")
    command = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec dockerd "$@"', "sh"]
    command += [f"--config-file={directory}/config.json", f"--data-root={directory}/data"]
    command += [f"--exec-root={directory}/run", f"--pidfile={directory}/pid", f"--host={client['DOCKER_HOST']}"]
    log_file = directory / "log"
    with (
        log_file.open("wb") as log,
        subprocess.Popen(command, env=os.environ | client | server, stdout=log, stderr=log) as daemon,
    ):
        try:
            wait_until(
                lambda: daemon.poll() is not None or DockerEngine(client).succeeds("docker", "info"), "the engine"
            )
            if daemon.poll() is not None:
                raise TestbedError(f"The Docker engine did not start:\n{log_file.read_text()}")
            yield DockerEngine(client, ["nsenter", f"--net=/proc/{daemon.pid}/ns/net"])
        finally:
            daemon.terminate()


def _unpack_engine(directory: Path) -> None:
    unpack_packages(["docker.io", "iptables", "iproute2"], directory)
    (directory / "usr/sbin/iptables").symlink_to("iptables-nft")  # An installation would make this link.


def _install_compose(directory: Path) -> None:
    if not shutil.which("micromamba"):
        raise TestbedError("The tests need `docker compose`: install Docker's Compose plugin.")
    print("Downloading Docker Compose with micromamba.", file=sys.stderr)
    (directory / "cli-plugins").mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, "prefix")
        package = f"docker-compose={_COMPOSE_VERSION}"
        run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package], timeout_s=600)
        shutil.copy(prefix / "bin/docker-compose", directory / "cli-plugins")
