"""Kafka's v2 record batches: their layout, their compression, and the checks that a produced batch must pass.

Nothing here does I/O or keeps state, so any of it may run in a thread.
"""
