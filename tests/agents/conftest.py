import contextlib
from functools import cache

import pytest

from tests.ecosystem.drivers import OutsideClient
from tests.interop.clients import CLIENTS


@pytest.fixture(scope="module")
def clients():
    """Returns the client of a kind, which it starts at the first call."""

    def start(kind):
        return stack.enter_context(contextlib.closing(CLIENTS[kind]() if kind in CLIENTS else OutsideClient(kind)))

    with contextlib.ExitStack() as stack:
        yield cache(start)
