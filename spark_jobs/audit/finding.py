"""The one shape that all findings have."""

from collections.abc import Iterable
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_jobs.audit.tables import ORIGIN
from spark_jobs.severity import Severity

_MAX_EVIDENCE = 100
_CONTEXT = {"tenant": "string", "topic": "string", "partition": "int", "node_id": "int", "time": "timestamp"}
_CONTEXT |= dict.fromkeys(("cause", "principal", "client_id", "source_address"), "string")


def finding(cases: DataFrame, kind: str, severity: Severity, message: str, *values: str | Column) -> DataFrame:
    """One for each row. `message` has a `%s` for each of `values`, which are columns or SQL.

    The evidence is the row's `offsets`, or else its `offset`.
    """
    texts = [(F.expr(each) if isinstance(each, str) else each).cast("string") for each in values]
    offsets = F.col("offsets") if "offsets" in cases.columns else F.array("offset")
    return cases.select(
        F.lit(kind).alias("kind"),
        F.lit(severity.value).alias("severity"),
        F.format_string(message, *texts).alias("message"),
        F.slice(F.array_sort(F.array_distinct(F.array_compact(offsets))), 1, _MAX_EVIDENCE).alias("offsets"),
        *(
            (F.col(name) if name in cases.columns else F.lit(None)).cast(type_).alias(name)
            for name, type_ in _CONTEXT.items()
        ),
    )


def gathered(cases: DataFrame, *keys: str, **aggregates: str) -> DataFrame:
    """One row for all that share `keys`, with the origin of the first, and the offsets of all as evidence."""
    return (
        cases.groupBy(*keys)
        .agg(
            F.min(F.struct(*ORIGIN)).alias("first"),
            F.collect_set("offset").alias("offsets"),
            *(F.expr(sql).alias(name) for name, sql in aggregates.items()),
        )
        .select(*(key for key in keys if key not in ORIGIN), "first.*", "offsets", *aggregates)
    )


def together(findings: Iterable[DataFrame]) -> DataFrame:
    return reduce(lambda all_so_far, more: all_so_far.union(more), findings)
