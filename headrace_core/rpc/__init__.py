"""Calls between services: the `Transport` interface, and gRPC, the record lane and direct calls behind it."""
