"""`headrace history` and `why`, which read the metadata log without Spark."""
