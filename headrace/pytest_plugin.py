"""The pytest fixtures. pytest loads this wherever Headrace is installed, so it imports the rest only on demand."""

from __future__ import annotations  # Or else the names of pytest's types would break a run of pytest 6.

import sys
from collections.abc import Generator, Iterator, Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import pytest

if TYPE_CHECKING:
    from headrace.testing import Cluster

_MARKER = "headrace_cluster"

_log_before_test: WeakKeyDictionary[Cluster, int] = WeakKeyDictionary()
"""How many characters of a cluster's log belong to earlier tests."""


@pytest.fixture
def headrace_cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """A new cluster for this test, whose brokers it may kill. The marker `headrace_cluster` gives its shape."""
    from headrace.testing import Cluster

    yield from _serve(Cluster, list(request.node.iter_markers(_MARKER)))


@pytest.fixture(scope="session")
def headrace_shared_cluster() -> Iterator[Cluster]:
    """One broker for all tests of the session, or of one pytest-xdist worker."""
    from headrace.testing.cluster import SharedCluster

    yield from _serve(SharedCluster, [])


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_MARKER}(brokers=1, settings=None): shapes the fixture of the same name")


def pytest_runtest_setup(item: pytest.Item) -> None:
    fixtures = getattr(item, "fixturenames", ())
    shares_only = "headrace_shared_cluster" in fixtures and "headrace_cluster" not in fixtures
    if shares_only and any(marker.name == _MARKER for marker in item.own_markers):
        pytest.fail(f"The marker `{_MARKER}` shapes only the fixture of that name, not the shared one.", pytrace=False)


@pytest.hookimpl(hookwrapper=True)  # The newer kind of wrapper would break every run of an older pytest.
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    for cluster, fixture in _clusters_of(item).items():
        if report.failed and (log := cluster.log_text()[_log_before_test.get(cluster, 0) :]):
            report.sections.append((f"Captured log of {fixture}", log))
        if report.when == "teardown":
            _log_before_test[cluster] = len(cluster.log_text())


def _serve(kind: type[Cluster], markers: list[pytest.Mark]) -> Iterator[Cluster]:
    from headrace.testing import ClusterError

    try:
        cluster = kind(**_shape(markers))
        cluster.start()
    except (ClusterError, TypeError, ValueError) as failure:
        raise pytest.fail.Exception(f"Cannot start Headrace: {failure}", pytrace=False) from None
    try:
        yield cluster
    finally:
        cluster.stop()


def _shape(markers: list[pytest.Mark]) -> dict[str, Any]:
    """The markers come closest first. A closer one overrides the brokers, and each setting by itself."""
    shape: dict[str, Any] = {}
    for marker in reversed(markers):
        if marker.args or marker.kwargs.keys() - {"brokers", "settings"}:
            given = ", ".join([*map(repr, marker.args), *(f"{key}={value!r}" for key, value in marker.kwargs.items())])
            raise TypeError(f"The marker `{_MARKER}` takes the keywords `brokers` and `settings`, not ({given}).")
        outer, inner = shape.get("settings"), marker.kwargs.get("settings")
        shape |= marker.kwargs
        if isinstance(outer, Mapping) and isinstance(inner, Mapping):
            shape["settings"] = {**outer, **inner}
    return shape


def _clusters_of(item: pytest.Item) -> dict[Cluster, str]:
    """Each cluster that a fixture of the test holds, be it the application's own, with that fixture's name."""
    if (testing := sys.modules.get("headrace.testing")) is None:
        return {}
    values = getattr(item, "funcargs", None) or {}
    # `isinstance` would wake a lazy proxy.
    return {value: name for name, value in values.items() if issubclass(type(value), testing.Cluster)}
