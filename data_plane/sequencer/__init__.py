"""The sequencer, a machine of `headrace_core.coordinator` that gives offsets to the batches of diskless topics.

Its `catalog` has each `partition`, whose `extents` say where its batches lie, and is stored under `keys`. The `machine`
passes calls to `commits` and `lookups`, and `upkeep` runs `merges` and deletes objects. Only it touches the store.
"""
