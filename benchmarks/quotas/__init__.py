"""How well quotas hold, and what idle tenants cost: `python -m benchmarks.quotas`."""
