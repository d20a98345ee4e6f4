"""The one failure that the testbed reports."""


class TestbedError(Exception):
    """A peer could not be installed, or a process did not do what was asked of it."""

    __test__ = False  # pytest would collect the class for its name.
