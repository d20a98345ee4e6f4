"""The cluster's metadata as every service holds it: an immutable `image`, and the `view` that keeps it current.

`changes` applies records, `entries` seals and verifies the log's entries, and `snapshots` turns an image into records.
`versions` says which records and calls each cluster version allows.
"""
