"""The object store: S3, GCS, Azure or a folder, through obstore."""

import asyncio
import os
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol

from obstore.store import LocalStore

from headrace_core.diskless.settings import DisklessSettings
from headrace_core.errors import CannotStart
from headrace_core.object_stores import open_url, reason_for
from headrace_core.tasks import for_each
from headrace_core.telemetry import metrics
from headrace_core.telemetry.distribution import Distribution

_LISTED_AT_ONCE = 1000
_DELETED_AT_ONCE = 8
_SYNCED_AT_ONCE = 8


class StoreFailed(Exception):
    """The outcome of the call is unknown."""


class ObjectStore(Protocol):
    """Its methods raise `StoreFailed`, and none takes long."""

    async def put(self, path: str, content: bytes) -> None:
        """Returns once the object is durable."""

    async def get(self, path: str) -> memoryview: ...

    async def delete(self, paths: Sequence[str]) -> None:
        """Some may be gone already."""

    def list(self, folder: str) -> AsyncIterator[Sequence[str]]:
        """The paths in it, some at a time."""

    def read_metrics(self) -> Sequence[metrics.Reading]: ...


class NoStore:
    """That of a process without the setting."""

    REASON = "'diskless.store.url' is not set"

    async def put(self, path: str, content: bytes) -> None:
        raise StoreFailed(self.REASON)

    async def get(self, path: str) -> memoryview:
        raise StoreFailed(self.REASON)

    async def delete(self, paths: Sequence[str]) -> None:
        raise StoreFailed(self.REASON)

    def list(self, folder: str) -> AsyncIterator[Sequence[str]]:
        raise StoreFailed(self.REASON)

    def read_metrics(self) -> Sequence[metrics.Reading]:
        return []


def open_store(settings: DisklessSettings) -> ObjectStore:
    """It does not connect. Raises `CannotStart`."""
    return Obstore(settings) if settings.diskless_store_url else NoStore()


class Obstore:
    def __init__(self, settings: DisklessSettings) -> None:
        self._timeout_s = settings.diskless_store_timeout_ms / 1000
        self._durations = defaultdict[tuple[str, str], Distribution](Distribution)
        self._bytes = Counter[str]()
        self._syncers = ThreadPoolExecutor(_SYNCED_AT_ONCE)  # A folder that hangs must not take the logs' threads.
        options = settings.diskless_store_options.get_secret_value()
        try:
            self._store = open_url(settings.diskless_store_url, options, self._timeout_s)
        except ValueError as error:
            raise CannotStart(str(error)) from None

    async def put(self, path: str, content: bytes) -> None:
        async with self._calling("put"):
            await self._store.put_async(path, content, use_multipart=False)
            if isinstance(self._store, LocalStore) and self._store.prefix is not None:
                await asyncio.get_running_loop().run_in_executor(self._syncers, _sync, self._store.prefix, Path(path))
        self._bytes["put"] += len(content)

    async def get(self, path: str) -> memoryview:
        async with self._calling("get"):
            content = memoryview(await (await self._store.get_async(path)).bytes_async())
        self._bytes["get"] += len(content)
        return content

    async def delete(self, paths: Sequence[str]) -> None:
        await for_each(paths, self._delete, _DELETED_AT_ONCE)

    async def list(self, folder: str) -> AsyncIterator[Sequence[str]]:
        pages = self._store.list_async(folder, chunk_size=_LISTED_AT_ONCE)
        while True:
            async with self._calling("list"):
                page = await anext(pages, None)
            if page is None:
                return
            yield [each["path"] for each in page]

    def read_metrics(self) -> Sequence[metrics.Reading]:
        return [
            *(metrics.STORE_CALLS(each, operation=key[0], outcome=key[1]) for key, each in self._durations.items()),
            *(metrics.STORE_BYTES(count, operation=operation) for operation, count in self._bytes.items()),
        ]

    async def _delete(self, path: str) -> None:
        async with self._calling("delete"):
            with suppress(FileNotFoundError):
                await self._store.delete_async(path)

    @asynccontextmanager
    async def _calling(self, operation: str) -> AsyncIterator[None]:
        clock = asyncio.get_running_loop().time
        began_s = clock()
        try:
            async with asyncio.timeout(self._timeout_s):
                yield
        except Exception as error:
            if (reason := reason_for(error)) is None:
                raise
            self._durations[operation, "failed"].add(clock() - began_s)
            raise StoreFailed(reason or f"it did not answer within {self._timeout_s:g} s") from None
        self._durations[operation, "ok"].add(clock() - began_s)


def _sync(root: Path, path: Path) -> None:
    """obstore does not, and a commit that outlived its object in a power cut would stop every consumer there."""
    for each in path, *path.parents:
        descriptor = os.open(root / each, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
