"""The Spark data source `headrace_metadata`. Executors read ranges of offsets, and the driver only asks for the end."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pyarrow as pa
from pyspark.sql.datasource import DataSource, DataSourceReader, DataSourceStreamReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.streaming.datasource import ReadLimit
from pyspark.sql.types import StructType

from headrace_core.history.options import open_history
from headrace_core.history.reader import History, HistoryUnreadable
from spark_jobs.records import SCHEMA, to_batches

FORMAT = "headrace_metadata"
_DEFAULT_PARTITIONS = 8
_MIN_ENTRIES_PER_PARTITION = 16


class MetadataLogSource(DataSource):
    @classmethod
    def name(cls) -> str:
        return FORMAT

    def schema(self) -> StructType:
        return from_arrow_schema(SCHEMA)

    def reader(self, schema: StructType) -> DataSourceReader:
        return _BatchReader(self.options)

    def streamReader(self, schema: StructType) -> DataSourceStreamReader:  # noqa: N802
        return _StreamReader(self.options)


@dataclass
class _Range(InputPartition):
    history: History
    start: int
    end: int


class _Reader:
    """It travels to every executor, so it keeps only the options."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self._options = dict(options)
        self._start = int(options.get("start_offset", 0))

    def read(self, partition: Any) -> Iterator[pa.RecordBatch]:
        return to_batches(partition.history.read(partition.start, partition.end))

    def _split(self, history: History, start: int, end: int) -> list[_Range]:
        most = int(self._options.get("partitions", _DEFAULT_PARTITIONS))
        count = max(1, min(most, (end - start) // _MIN_ENTRIES_PER_PARTITION))
        bounds = [start + (end - start) * number // count for number in range(count + 1)]
        return [_Range(history.between(*pair), *pair) for pair in pairwise(bounds)]


class _BatchReader(_Reader, DataSourceReader):
    def partitions(self) -> list[_Range]:
        history = open_history(self._options)
        end = int(self._options["end_offset"]) if "end_offset" in self._options else history.end_offset()
        return self._split(history, self._start, end)


class _StreamReader(_Reader, DataSourceStreamReader):
    def initialOffset(self) -> dict[str, int]:  # noqa: N802
        return {"offset": self._start}

    def latestOffset(self, start: dict[str, int], limit: ReadLimit) -> dict[str, int]:  # noqa: N802
        """While the controllers are away, or only a stale one answers, there is simply nothing new."""
        try:
            return {"offset": max(start["offset"], open_history(self._options).end_offset())}
        except HistoryUnreadable:
            return start

    def partitions(self, start: dict[str, int], end: dict[str, int]) -> list[_Range]:
        return self._split(open_history(self._options), start["offset"], end["offset"])
