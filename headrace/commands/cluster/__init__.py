"""`headrace cluster`: reports on a whole cluster, moves of replicas and leaders, and its version."""
