"""The `data-plane` role: partition logs, their replication and producer state. One process is one Kafka broker id.

`assignments` makes each `replica` a `leader` or a `follower`, and `broker` is how clients' calls reach them.
`retention` and the `cleaner` keep logs from growing for ever, and `transactions` guards what a transaction may write.
It imports only `headrace_core`.
"""

import headrace_core as headrace_core  # Selects the compiled modules before any of them is imported.
