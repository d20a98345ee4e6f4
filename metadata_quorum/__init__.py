"""The `controller` role: all cluster metadata, decided by one leader and committed through Raft.

It imports only `headrace_core`.
"""

import headrace_core as headrace_core  # Selects the compiled modules before any of them is imported.
