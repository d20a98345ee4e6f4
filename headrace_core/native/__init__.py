"""Loads the hot modules from their mypyc build, provided that the build matches the source.

The extension files live in this folder, not beside their sources, so Python itself only ever finds the source: a stale
build cannot shadow an edit. Compiled modules call each other directly, so either all are used or none.
"""

import hashlib
import json
import os
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

INTERPRETED_VARIABLE = "HEADRACE_INTERPRETED"
"""Set it to run from source regardless, for a debugger or for a test that patches a hot module."""

_HERE = Path(__file__).parent
_ROOT = _HERE.parent.parent

why_interpreted: str | None = "they have not been looked for"
"""Why the hot modules run from source, or None if they run compiled."""


class _CompiledFinder(MetaPathFinder):
    def __init__(self, files: dict[str, Path]) -> None:
        self._files = files

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        file = self._files.get(name)
        return None if file is None else spec_from_file_location(name, file)


def activate() -> None:
    """Redirects imports of the hot modules to their build, or records why not."""
    global why_interpreted
    why_interpreted = _redirect_imports()


def _redirect_imports() -> str | None:
    if os.environ.get(INTERPRETED_VARIABLE):
        return f"{INTERPRETED_VARIABLE} is set"
    manifest_file = _HERE / "sources.json"
    if not manifest_file.exists():
        return "they were not compiled at install time, which takes a C compiler"
    manifest = json.loads(manifest_file.read_bytes())
    for source, digest in manifest["sha256"].items():
        file = _ROOT / source
        if not file.exists() or hashlib.sha256(file.read_bytes()).hexdigest() != digest:
            return f"{source} has changed since they were compiled; run `make native`"
    files = {module: _HERE / (stem + EXTENSION_SUFFIXES[0]) for module, stem in manifest["modules"].items()}
    if not all(file.exists() for file in files.values()):
        return "they were compiled for another version of Python"
    sys.meta_path.insert(0, _CompiledFinder(files))
    return None
