import contextlib

import pytest

from tests.interop.clients import CLIENTS


@pytest.fixture(scope="session")
def clients():
    """Every client by name. They are tied to no cluster, so one JVM serves the whole session."""
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(contextlib.closing(kind())) for name, kind in CLIENTS.items()}


@pytest.fixture(params=CLIENTS)
def client(request, clients):
    return clients[request.param]
