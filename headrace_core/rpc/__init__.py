"""Calls between services: the `Transport` interface, and gRPC, the record lane and direct calls behind it."""

import os

os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # Otherwise gRPC logs every peer that stops. It reads this on import.
# No child uses its parent's channels, and gRPC's handlers for a fork abort the one with which PySpark starts Java.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
