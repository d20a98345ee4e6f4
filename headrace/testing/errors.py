"""The one failure that a test cluster reports, apart from a bad argument."""


class ClusterError(Exception):
    """A cluster or a process did not do what was asked of it, or cannot in its present state."""
