"""A fixture's files, and the clusters that run on them.

Transactions time out, and producers and offsets expire. So a fixture is made on one fixed day, and is opened on it.
"""

import json
import os
import tarfile
import time
from pathlib import Path

from benchmarks.testbed import Headrace

FIXTURES = Path(__file__).with_name("fixtures")
ARCHIVE, EXPECTED = "files.tar.xz", "expected.json"
MADE_AT_MS = 1_577_836_800_000
"""So long ago that all would expire at once if the clock were not set back."""
OPENED_AT_MS = MADE_AT_MS + 600_000
MAX_TIMEOUT_MS = 900_000

_SETTINGS = {
    "cluster.secret": "of-a-fixture",
    "monitor.enable": True,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "diskless.sequencer.num.partitions": 2,
    "diskless.flush.interval.ms": 2,
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.session.timeout.ms": MAX_TIMEOUT_MS,
}
SECURED = {"security.protocol": "SASL_PLAINTEXT"}


def all_fixtures():
    return sorted(each.parent for each in FIXTURES.glob(f"*/{ARCHIVE}"))


class Site:
    """A folder with `data`, as `headrace up` lays it out, and beside that the files of other commands."""

    def __init__(self, root, now_ms):
        self.root, self.data, self.node = root, root / "data", root / "data" / "node-1"
        self.backup, self.profiles, self.audit = root / "metadata.bak", root / "profiles.json", root / "audit"
        self.pipeline_store = root / "pipeline"
        path = os.pathsep.join(filter(None, [str(Path(__file__).with_name("clock")), os.environ.get("PYTHONPATH")]))
        self._shift_ns = now_ms * 1_000_000 - time.time_ns()
        self.variables = {"PYTHONPATH": path, "CLOCK_SHIFT_NS": str(self._shift_ns)}
        self.variables["HEADRACE_PROFILES_FILE"] = str(self.profiles)

    @classmethod
    def unpacked(cls, fixture, root, now_ms=OPENED_AT_MS):
        with tarfile.open(fixture / ARCHIVE) as archive:
            for member in archive:
                (path := root / member.name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
        site = cls(root, now_ms)
        site._forget_ports()
        return site

    @property
    def now_ms(self):
        return (time.time_ns() + self._shift_ns) // 1_000_000

    def cluster(self, settings=None):
        return Headrace(self.data, settings=_SETTINGS | (settings or {}), variables=self.variables)

    def files(self):
        """By their paths from the root. What the processes printed is not among them."""
        found = (each for each in sorted(self.root.rglob("*")) if each.is_file())
        named = {each.relative_to(self.root).as_posix(): each for each in found}
        return {name: path for name, path in named.items() if name not in ("data.log", "data.out")}

    def pack(self, fixture):
        """With no owner and no time."""
        with tarfile.open(fixture / ARCHIVE, "w:xz") as archive:
            for name, path in self.files().items():
                member = tarfile.TarInfo(name)
                member.size = path.stat().st_size
                with path.open("rb") as file:
                    archive.addfile(member, file)

    def _forget_ports(self):
        """`up` picks free ones for those that the layout lacks."""
        path = self.data / "layout.json"
        layout = json.loads(path.read_text())
        path.write_text(json.dumps(layout | {key: {} for key in layout if key.endswith("_ports")}))
