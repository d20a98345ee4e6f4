"""What gateways and sequencers share of diskless topics. docs/diskless.md has the rules.

The `store` holds `objects`, and a `client` reaches the sequencer that knows what is where in them.
"""
