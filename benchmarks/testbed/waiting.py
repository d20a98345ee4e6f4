"""Waiting for something that happens in another process."""

from headrace.testing.waiting import wait_until

__all__ = ["wait_until"]
