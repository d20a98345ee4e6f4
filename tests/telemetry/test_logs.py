import json
import subprocess
import sys

from tests.telemetry.watching import Parent

_PROGRAM = """
import logging, sys
from headrace_core.settings import Settings
from headrace_core.telemetry import logs, spans
logs.configure(Settings.model_validate({"logging.format": sys.argv[1], "node.id": 7}))
with spans.within(spans.begin("work", sys.argv[2], {})):
    logging.info('Within "it".')
logging.info("Outside.")
raise KeyError("broken")
"""


def log_of(style, parent):
    command = [sys.executable, "-c", _PROGRAM, style, parent.header[1].decode()]
    return subprocess.run(command, capture_output=True, text=True).stderr.splitlines()


def test_a_line_of_text_ends_with_its_trace():
    within, outside, *_ = log_of("text", parent := Parent())

    assert within.endswith(f'INFO node 7: Within "it". (trace {parent.trace_id.hex()})')
    assert outside.endswith("INFO node 7: Outside.")


def test_every_line_is_json_even_that_of_a_crash():
    within, outside, crash = map(json.loads, log_of("json", parent := Parent()))

    assert (within["node_id"], within["message"], within["trace_id"]) == (7, 'Within "it".', parent.trace_id.hex())
    assert "trace_id" not in outside
    assert (crash["level"], crash["exception"].splitlines()[-1]) == ("CRITICAL", "KeyError: 'broken'")
