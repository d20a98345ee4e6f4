"""The stretch of time that an audit is about."""

from dataclasses import dataclass
from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F


@dataclass(frozen=True)
class Period:
    since: datetime
    until: datetime

    def events(self, table: DataFrame) -> DataFrame:
        return table.where(F.col("time").between(self.since, self.until))

    def intervals(self, table: DataFrame) -> DataFrame:
        """Those that reach into it, with the `seconds` that they spend there."""
        start, end = F.greatest("time", F.lit(self.since)), F.least("end_time", F.lit(self.until))
        seconds = F.greatest(F.unix_millis(end) - F.unix_millis(start), F.lit(0)) / 1000
        has_not_ended = F.col("end_time").isNull() | (F.col("end_time") >= self.since)
        return table.where((F.col("time") <= self.until) & has_not_ended).withColumn("seconds", seconds)
