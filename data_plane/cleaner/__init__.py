"""Log compaction. docs/retention.md has the rules.

In the broker, `plans` says which logs need cleaning and `service` sees each pass through. In a child process, `worker`
fills an `offset_map`, puts each batch through the `sieve`, which knows the `outcomes` of transactions, and writes
what is left into a `draft`.
"""
