"""Compiles `proto/` into `headrace_core/generated/`."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
TARGET = ROOT / "headrace_core" / "generated"

# protoc takes Python's import path from the protobuf package, `headrace.v1`, which is not where the code lives.
_IMPORT_PATH = re.compile(r"\bheadrace\.v1(?=\.\w+_pb2\b| import )")


def main() -> None:
    sources = sorted((ROOT / "proto").rglob("*.proto"))
    plugin = Path(sys.executable).with_name("protoc-gen-mypy")
    with tempfile.TemporaryDirectory() as output:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--plugin={plugin}", f"-I{ROOT / 'proto'}"]
        subprocess.run([*protoc, f"--python_out={output}", f"--mypy_out=quiet:{output}", *sources], check=True)
        generated = {file.name: file.read_text() for file in Path(output).rglob("*_pb2.py*")}
    for stale in TARGET.glob("*_pb2.py*"):
        if stale.name not in generated:
            stale.unlink()
    for name, code in generated.items():
        (TARGET / name).write_text(_IMPORT_PATH.sub("headrace_core.generated", code))


if __name__ == "__main__":
    main()
