"""Keeps brokers even. The `planner` finds moves on the `scales`, with no I/O, and the `service` makes them."""
