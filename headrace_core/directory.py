"""The directory of a process: its lock, and the file that says which cluster and which node it belongs to."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from headrace_core.disk import Disk, read_file, replace_file
from headrace_core.errors import CannotStart

FORMAT_VERSION = 1
IDENTITY_FILE = "identity.json"
METADATA_DIRECTORY = "metadata"
_LOCK_FILE = ".lock"


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Creates the directory and holds its lock. The kernel releases the lock however the process ends."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = (directory / _LOCK_FILE).open("a")
    except OSError as error:
        raise CannotStart(f"Cannot use the directory {directory}: {error.strerror}.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotStart(f"The directory {directory} is locked by another Headrace process.") from None
        yield


class _Version(BaseModel):
    format_version: int


class _Identity(_Version):
    cluster_id: str
    node_id: int


class DataDirectory:
    """Opening one checks its format and its node id. Only `claim` can check its cluster, once that is known."""

    def __init__(self, disk: Disk, path: Path, node_id: int) -> None:
        self.metadata = path / METADATA_DIRECTORY
        self.logs = path / "logs"
        self.watermarks = path / "watermarks"
        self.image_copy = path / "image"
        self.probe = path / "probe"
        self._disk = disk
        self._path = path
        self._node_id = node_id
        self._file = path / IDENTITY_FILE
        self.cluster_id = self._read_cluster_id() if disk.exists(self._file) else ""

    def claim(self, cluster_id: str) -> None:
        """Marks a new directory as this cluster's, and refuses another cluster's."""
        if not self.cluster_id:
            identity = _Identity(format_version=FORMAT_VERSION, cluster_id=cluster_id, node_id=self._node_id)
            replace_file(self._disk, self._file, identity.model_dump_json().encode() + b"\n")
            self._disk.sync_directory(self._path.parent)
            self.cluster_id = cluster_id
        elif self.cluster_id != cluster_id:
            raise self.belongs_elsewhere(cluster_id)

    def disown(self) -> None:
        self._disk.remove(self._file)
        self.cluster_id = ""

    def belongs_elsewhere(self, cluster_id: str) -> CannotStart:
        return CannotStart(
            f"The directory {self._path} belongs to cluster {self.cluster_id}, but this is cluster {cluster_id}."
        )

    def _read_cluster_id(self) -> str:
        content = read_file(self._disk, self._file)
        try:
            version = _Version.model_validate_json(content).format_version
            if version != FORMAT_VERSION:
                raise CannotStart(
                    f"{self._file} has format version {version}, and this Headrace reads {FORMAT_VERSION}."
                )
            identity = _Identity.model_validate_json(content)
        except ValidationError:
            raise CannotStart(f"The file {self._file} is damaged.") from None
        if identity.node_id != self._node_id:
            raise CannotStart(
                f"The directory {self._path} belongs to node {identity.node_id}, but 'node.id' is {self._node_id}."
            )
        return identity.cluster_id
