"""The `group-coordinator` role: membership, assignment and committed offsets. docs/groups.md has the rules.

`groups` is the machine of one shard. Each `group` has `offsets`, a `timeline`, and members under either the `classic`
or the `consumer` protocol. `markers` remembers which transactions have ended. Nothing here waits or does I/O. It
imports only `headrace_core`.
"""

import headrace_core as headrace_core  # Selects the compiled modules before any of them is imported.
