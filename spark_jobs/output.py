"""The directory that a job owns."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame

from headrace_core.directory import locked
from headrace_core.disk import LocalDisk, replace_file
from spark_jobs.session import JobFailed

FORMAT_VERSION = 1


class Output:
    """Its note says which job it belongs to, and what that job must remember."""

    def __init__(self, directory: Path, job: str) -> None:
        self.directory = directory.absolute()
        self._job = job
        self._note_path = self.directory / f"_{job}.json"  # Readers of Parquet pass over such a name.
        self.note: dict[str, Any] = {}

    @contextmanager
    def claimed(self) -> Iterator["Output"]:
        """A job replaces what is in it, so it takes only an empty directory or its own."""
        if self.directory.is_dir() and any(self.directory.iterdir()) and not self._note_path.exists():
            raise JobFailed(f"{self.directory} is not empty, and is not the output of an earlier {self._job}.")
        with locked(self.directory):
            if self._note_path.exists():
                self._load()
            else:
                self.remember()
            yield self

    def path(self, name: str) -> str:
        """For Spark, which might take a plain path for one on HDFS."""
        return f"file:{self.directory / name}"

    def remember(self, **facts: object) -> None:
        self.note |= facts
        content = json.dumps({**self.note, "format_version": FORMAT_VERSION}, indent=2)
        replace_file(LocalDisk(), self._note_path, content.encode() + b"\n")

    def sweep(self, name: str, table: DataFrame) -> None:
        """Removes what an interrupted stream had not committed. Only Spark knows to pass over it."""
        committed = {unquote(each).rpartition("/")[2] for each in table.inputFiles()}
        for file in (self.directory / name).glob("*.parquet"):
            if file.name not in committed:
                file.unlink()

    def _load(self) -> None:
        try:
            self.note = json.loads(self._note_path.read_bytes())
            version = self.note["format_version"]
        except (ValueError, KeyError, TypeError):
            raise JobFailed(f"The file {self._note_path} is damaged.") from None
        if version != FORMAT_VERSION:
            raise JobFailed(
                f"{self._note_path} has format version {version}, and this Headrace reads {FORMAT_VERSION}."
            )
