"""Spans, metrics and logs. Services use `spans`, `metrics` and `distribution`; only a process loads the SDK."""
