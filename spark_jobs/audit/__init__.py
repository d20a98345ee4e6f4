"""The audit. `tables` derives tables from the log's records; `findings`, `checks` and `state` draw on those tables.

All four are DataFrame transformations with no I/O. `job` runs them, and `report` shows the outcome.
"""
