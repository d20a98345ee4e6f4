"""Calls between services: the `Transport` interface, and gRPC, the record lane and direct calls behind it."""

import os

os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # Otherwise gRPC logs every peer that stops. It reads this on import.
