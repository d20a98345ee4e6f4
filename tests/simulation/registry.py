"""Scripts that each lean on one rule, with the patches that take it away."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from unittest.mock import patch

from tests.history import Anomaly


@dataclass(frozen=True)
class Invariant:
    perform: object
    patches: dict
    anomaly: str

    def perform_without(self):
        try:
            with ExitStack() as patches:
                for target, substitute in self.patches.items():
                    patches.enter_context(patch(target, substitute))
                self.perform()
        except Anomaly as anomaly:
            return anomaly.kind
        return None


class Registry(dict):
    """By the script's name."""

    def __init__(self, performer):
        super().__init__()
        self._performer = performer

    def without(self, target, substitute, finds, settings=None, backup=None):
        """`backup` has the patches for a second rule, which would hide the loss of the first."""

        def register(script):
            perform = partial(self._performer, script, settings=settings)
            self[script.__name__] = Invariant(perform, {target: substitute} | (backup or {}), finds)

        return register


def require(condition, kind, detail):
    """For what a script can tell sooner than the judgement at its end."""
    if not condition:
        raise Anomaly(kind, detail)
