"""`headrace group`: consumer groups, their offsets and their rebalances."""
