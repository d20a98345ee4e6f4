"""The workloads that last through all acts, as a `Program`.

They have a process of their own. The servers reach each other through proxies in the soak's, and wait for its GIL.
"""

import contextlib
import json
import os
import sys
import traceback

from tests.conftest import DISKLESS
from tests.soak.lasting import Compacted, Retained
from tests.soak.shapes import Shapes
from tests.soak.visitors import HttpVisits, PassingGroups, RudeConnections

_NICENESS = 10  # On a busy machine the load is to slacken, rather than the servers.


class Crowd:
    def __init__(self, running):
        self._running, self._chores = running, []

    def begin(self, bootstrap, http_addresses):
        self._chores = list(map(self._running.enter_context, _chores(bootstrap, http_addresses)))

    def check(self):
        for each in self._chores:
            each.check()

    def end(self):
        self._running.close()
        return {each.unit: each.done for each in self._chores}


def _chores(bootstrap, http_addresses):
    yield Retained(bootstrap, "retained", {})
    yield Retained(bootstrap, "retained-diskless", DISKLESS)
    yield Compacted(bootstrap, "compacted")
    yield HttpVisits(bootstrap, http_addresses, "posted")
    yield PassingGroups(bootstrap, "retained")
    yield RudeConnections(bootstrap, http_addresses)
    yield Shapes(bootstrap)


def main():
    os.nice(_NICENESS)
    crowd = Crowd(contextlib.ExitStack())
    for request in map(json.loads, sys.stdin):
        try:
            reply = getattr(crowd, request.pop("method"))(**request) or {}
        except Exception:  # noqa: BLE001 - the caller raises it.
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
