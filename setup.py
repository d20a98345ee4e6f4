"""Compiles the hot modules with mypyc. Without a C compiler the package installs anyway, and runs from source.

`headrace_core/native/__init__.py` loads what this builds, and explains why it all lands in that one folder.
"""

import hashlib
import json
import sys
from pathlib import Path

from mypyc.build import mypycify
from setuptools import setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

NATIVE_PACKAGE = "headrace_core.native"
HOT_MODULES = {
    "headrace_core": ["buffers", "clocks"],
    "headrace_core/broker": ["interface", "remote_appends", "remote_reads", "writes"],
    "headrace_core/coordinator": ["client", "journal", "machine", "runtime", "shard"],
    "headrace_core/net": ["connection", "inbox", "outbox", "pool"],
    "headrace_core/records": ["batch", "compression", "integers", "markers", "partitioning", "validation", "walk"],
    "headrace_core/rpc": ["lane_link"],
    "headrace_core/telemetry": ["distribution"],
    "data_plane": ["append_stream", "broker", "producers", "read_stream", "reading", "replica", "replicas", "traces"],
    "data_plane/cleaner": ["courtesy", "draft", "offset_map", "outcomes", "sieve"],
    "data_plane/follower": ["upstream"],
    "data_plane/leader": ["cursors", "feed", "isr", "leadership", "sender", "unanswered"],
    "data_plane/log": [
        *("aborted", "appender", "copies", "epochs", "index", "open_files", "partition"),
        *("reader", "scanner", "segment", "state", "syncer", "transactions", "warm"),
    ],
    "data_plane/transactions": ["admissions", "rules"],
    "group_coordinator": ["context", "groups", "offsets"],
    "gateway": [
        "budgets",
        "cluster",
        "connection",
        "coordinators",
        "dispatch",
        "exchange",
        "fetch_sessions",
        "groups",
        "known_topics",
        "leader_hints",
        "lookup",
        "refused_partitions",
        "sends",
        "session",
        "tallies",
        "turns",
    ],
    "gateway/apis": ["fetch", "offset_commit", "produce"],
    "gateway/quotas": ["ledger", "producers", "rates", "throttle"],
    "gateway/protocol": ["header", "message", "reader", "writer"],
    "gateway/protocol/generated": ["fetch", "offset_commit", "produce"],
}
SOURCES = [f"{folder}/{name}.py" for folder, names in HOT_MODULES.items() for name in names]
MODULES = [source.removesuffix(".py").replace("/", ".") for source in SOURCES]
FILE_STEMS = {module: module.replace(".", "-") for module in MODULES}

# A build has no dependency but mypy, so it checks types without the libraries' own. `make lint` checks with them.
MYPY_OPTIONS = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent", "--no-site-packages"]


def digests() -> dict[str, str]:
    """Compiled code holds a copy of each `Final` constant that it imports, so it depends on those files too."""
    packages = {Path(source).parts[0] for source in SOURCES}
    contents = {file.as_posix(): file.read_bytes() for package in packages for file in Path(package).rglob("*.py")}
    return {
        source: hashlib.sha256(content).hexdigest()
        for source, content in sorted(contents.items())
        if source in SOURCES or b": Final" in content
    }


class BuildNative(build_ext):
    def run(self) -> None:
        manifest = Path(self.get_ext_fullpath(f"{NATIVE_PACKAGE}.sources")).with_name("sources.json")
        manifest.unlink(missing_ok=True)
        try:
            super().run()
        except (CCompilerError, ExecError, PlatformError) as error:
            print(f"warning: the hot modules are not compiled, so Headrace will be slower: {error}", file=sys.stderr)
        else:
            manifest.write_text(json.dumps({"sha256": DIGESTS, "modules": FILE_STEMS}))


DIGESTS = digests()
extensions = mypycify([*MYPY_OPTIONS, *SOURCES], group_name=f"{NATIVE_PACKAGE}.hot", opt_level="2", debug_level="0")
for extension in extensions:
    if sys.platform == "linux":
        # Otherwise the compiler must allow for another library replacing any function, and so inlines none.
        extension.extra_compile_args = [*extension.extra_compile_args, "-fno-semantic-interposition", "-fno-plt"]
    if extension.name in FILE_STEMS:
        extension.name = f"{NATIVE_PACKAGE}.{FILE_STEMS[extension.name]}"

setup(ext_modules=extensions, cmdclass={"build_ext": BuildNative})
