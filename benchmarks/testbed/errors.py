"""The one failure that the testbed reports: a peer could not be installed, or a process did not do as it was asked."""

from headrace.testing import ClusterError

TestbedError = ClusterError
TestbedError.__test__ = False  # type: ignore[attr-defined]  # pytest would collect the class for this name.
