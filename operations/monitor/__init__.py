"""Watches the cluster. `canary`, `demotions` and `surveys` ask, and the other modules only judge."""
