"""What the front of an event pipeline takes and loses: `python -m benchmarks.pipeline`."""
