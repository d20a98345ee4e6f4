"""How commands reach a running cluster. Nothing here prints, and each failure is a `CommandFailed`.

`cluster` and `monitor` are an operator's, with the cluster secret. `topics` and `groups` work as any Kafka client
would, on what `kafka` gives both.
"""
