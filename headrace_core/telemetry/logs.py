"""Log lines, as text or as JSON. One that is written within a span names its trace."""

import json
import logging
import sys
from datetime import UTC, datetime

from headrace_core.settings import Settings
from headrace_core.telemetry.spans import Allowance, current_traceparent

_EXPORT_COMPLAINTS_PER_S = 1 / 60


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter((_Json if settings.logging_format == "json" else _Text)(settings.node_id))
    complaints = Allowance(_EXPORT_COMPLAINTS_PER_S)  # The SDK logs every attempt to reach a dead collector.
    handler.addFilter(lambda record: not record.name.startswith("opentelemetry") or complaints.take(record.created))
    logging.basicConfig(level=settings.logging_level, handlers=[handler])
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: logging.critical("Stopping after a failure.", exc_info=error)


def ready_line(settings: Settings) -> str:
    """For the standard output, which a container's log mixes with the rest."""
    if settings.logging_format != "json":
        return f"ready: node {settings.node_id}"
    record = logging.makeLogRecord({"name": "headrace", "levelname": "INFO", "msg": "Ready."})
    return _Json(settings.node_id).format(record)


class _Text(logging.Formatter):
    def __init__(self, node_id: int) -> None:
        super().__init__(f"%(asctime)s %(levelname)s node {node_id}: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        ids = _trace_ids()
        return super().formatMessage(record) + (f" (trace {ids['trace_id']})" if ids else "")


class _Json(logging.Formatter):
    def __init__(self, node_id: int) -> None:
        super().__init__()
        self._node_id = node_id

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "node_id": self._node_id,
            "logger": record.name,
            "message": record.getMessage(),
        } | _trace_ids()
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def _trace_ids() -> dict[str, str]:
    return dict(zip(("trace_id", "span_id"), current_traceparent().split("-")[1:3], strict=False))
