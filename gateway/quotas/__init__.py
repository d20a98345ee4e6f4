"""Quotas and limits: `throttle` holds one connection, `ledger` has the gateway's counts, `tuner` shares out limits."""
