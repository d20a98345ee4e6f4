"""A real cluster for an application's tests. `headrace.pytest_plugin` offers it as fixtures.

Only the names below are public. This runs in the application's process, where `headrace_core` would change the
environment and redirect imports, so only `recovery`, a program of its own, may import that.
"""

from headrace.testing.cluster import Cluster
from headrace.testing.errors import ClusterError

__all__ = ["Cluster", "ClusterError"]
