"""Kafka's wire format: bytes to requests, and responses to bytes. Nothing here touches a socket.

`reader` and `writer` know the primitive types, and `generated` holds one module for each API. Record bytes pass
through by reference. It imports only `headrace_core.buffers`.
"""
