"""Pipelines for tests, and the commands that work on them."""

import contextlib
import json
import subprocess
import sys

from benchmarks.testbed import Topics
from headrace_core.pipeline.declaration import load_declaration
from operations.pipelines import Pipeline


def write_pipeline(directory, clusters, topics, more="", top=""):
    """`clusters` has each one's bootstrap addresses, and `topics` the keys of each."""
    tables = {
        f"clusters.{name}": each if isinstance(each, dict) else {"bootstrap": each} for name, each in clusters.items()
    }
    tables |= {f'topics."{name}"': {"tier": "single"} | keys for name, keys in topics.items()}
    lines = [
        line
        for name, keys in tables.items()
        for line in [f"[{name}]", *(f"{k} = {json.dumps(v)}" for k, v in keys.items())]
    ]
    path = directory / "pipeline.toml"
    path.write_text("\n".join(['store = "state"', top, *lines, more]))
    return path


def applied(*arguments, **options):
    opened(path := write_pipeline(*arguments, **options)).apply()
    return path


def opened(file):
    return Pipeline(load_declaration(file))


def events_in(bootstrap, topic, partitions=1):
    return [json.loads(each.value()) for own in Topics(bootstrap).read_committed(topic, partitions) for each in own]


@contextlib.contextmanager
def in_background(log, *arguments):
    command = [sys.executable, "-m", "headrace", *map(str, arguments)]
    with log.open("ab") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.terminate()
