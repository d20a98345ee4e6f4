"""The `txn-coordinator` role: producer epochs and two-phase commit. docs/transactions.md has the rules.

`transactions` is the machine of one shard, and `transactional_id` has the rules of each id. Neither waits or does I/O:
`couriers` carry the markers. It imports only `headrace_core`.
"""

import headrace_core as headrace_core  # Selects the compiled modules before any of them is imported.
