"""The `data-plane` role: partition logs and producer state. One process is one Kafka broker id.

It imports only `headrace_core`.
"""

import headrace_core as headrace_core  # Selects the compiled modules before any of them is imported.
