"""The `gateway` role: Kafka's wire protocol in front of the other services. It keeps no durable state.

It imports only `headrace_core`, and Kafka's wire types never leave it.
"""

import headrace_core as headrace_core  # Selects the compiled modules before any of them is imported.
