"""Requests with a record for every partition of a diskless topic, each sent once, so that a torn one stays torn."""

import contextlib
import itertools
import threading

from benchmarks.testbed import Topics, wait_until
from tests.batches import build_batch
from tests.diskless.observations import send
from tests.history import History, Outcome
from tests.wire import Wire, error_of

_SPOILED_EVERY = 15


class WideTraffic:
    def __init__(self, cluster, topic, partitions, records_per_s=500):
        self._pause_s = 10 / records_per_s  # As many requests as `Traffic` has bursts.
        self.history = History()
        self._cluster, self._topic, self._partitions = cluster, topic, partitions
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._produce, daemon=True)

    def __enter__(self):
        self._thread.start()
        self.flows()
        return self

    def __exit__(self, failure, *details):
        """Judges the run, which must have healed all that it did."""
        self._is_over.set()
        self._thread.join()
        if failure is None:
            stored = Topics(self._cluster.bootstrap).read_committed(self._topic, self._partitions)
            self.history.check({n: [(each.offset(), each.value()) for each in own] for n, own in enumerate(stored)})

    def flows(self):
        mark = len(self.history.sends)
        wait_until(
            lambda: any(each.outcome == Outcome.OK for each in list(self.history.sends.values())[mark:]),
            "a request for all partitions to be stored",
        )

    def _produce(self):
        gateways = itertools.cycle(self._cluster.bootstrap.split(","))
        while not self._is_over.wait(self._pause_s):
            with contextlib.suppress(OSError), Wire(next(gateways)) as wire:
                self._send(wire, len(self.history.atomic_requests))

    def _send(self, wire, number):
        values = [b"%d.%d" % (number, index) for index in range(self._partitions)]
        self.history.atomic_requests.append(values)
        sends = [self.history.begin_send("wide", index, value) for index, value in enumerate(values)]
        batches = [build_batch([value], timestamp_ms=-1) for value in values]
        if number % _SPOILED_EVERY == 1:  # Out of sequence, which only the sequencer can tell.
            batches[-1] = build_batch(values[-1:], producer_id=1 << 40, producer_epoch=0, base_sequence=7)
        send(wire, [((self._topic, index), batch) for index, batch in enumerate(batches)])
        for each, response in zip(sends, wire.receive().responses, strict=True):
            (outcome,) = response.partition_responses
            if error_of(outcome) == "NONE":
                each.succeed(outcome.base_offset)
            elif error_of(outcome) != "REQUEST_TIMED_OUT":
                each.fail()
