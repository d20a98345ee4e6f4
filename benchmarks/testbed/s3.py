"""A real S3-compatible server on loopback: SeaweedFS, with one bucket and fixed test keys."""

import os
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import psutil
from obstore.exceptions import BaseError
from obstore.store import S3Store

from benchmarks.testbed.processes import end
from benchmarks.testbed.toolchains import conda_program
from benchmarks.testbed.waiting import wait_until
from headrace.local.ports import HOST, pick_ports

BUCKET = "headrace"

_KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}
_SERVERS = ("master", "volume", "filer", "s3")


def weed_path() -> Path:
    return conda_program("weed", "seaweedfs=4.18")


class S3Server:
    """Runs for the length of a `with` block. `stop` and `start` keep its data and its ports."""

    variables: Mapping[str, str] = _KEYS

    def __init__(self, directory: Path) -> None:
        first = pick_ports(2 * len(_SERVERS))
        self._ports = {name: first + 2 * number for number, name in enumerate(_SERVERS)}
        self._directory = directory
        self._process: subprocess.Popen[bytes] | None = None
        options = {"endpoint": f"http://{HOST}:{self._ports['s3']}", "region": "us-east-1", "allow_http": "true"}
        self.settings = {
            "diskless.store.url": f"s3://{BUCKET}/streams",
            "diskless.store.options": ",".join(map("=".join, options.items())),
        }
        self.client = S3Store(
            BUCKET,
            endpoint=options["endpoint"],
            region=options["region"],
            access_key_id=_KEYS["AWS_ACCESS_KEY_ID"],
            secret_access_key=_KEYS["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    def start(self) -> None:
        """Returns once it takes objects."""
        self._directory.mkdir(parents=True, exist_ok=True)
        flags = [f"-dir={self._directory}", f"-ip={HOST}", f"-ip.bind={HOST}", "-s3", "-s3.port.iceberg=0"]
        flags += ["-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=100"]
        for name, port in self._ports.items():
            flags += [f"-{name}.port={port}", f"-{name}.port.grpc={port + 1}"]
        with (self._directory / "weed.log").open("ab") as log:
            command = [str(weed_path()), "server", *flags]
            self._process = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | _KEYS, cwd=self._directory
            )
        try:
            wait_until(self._takes_objects, "the S3 server", 120)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """By SIGKILL."""
        if self._process is not None:
            end([psutil.Process(self.pid)], signal.SIGKILL)
            self._process.wait()
            self._process = None

    def pause(self) -> None:
        psutil.Process(self.pid).suspend()

    def resume(self) -> None:
        psutil.Process(self.pid).resume()

    def _takes_objects(self) -> bool:
        """The first PUT creates the bucket."""
        try:
            self.client.put("ready", bytes(1 << 20))
        except (BaseError, OSError):
            return False
        return True
