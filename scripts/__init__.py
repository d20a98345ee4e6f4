"""Generators of committed code and docs. `make generate` runs them all; the product imports none."""
