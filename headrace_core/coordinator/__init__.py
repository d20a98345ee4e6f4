"""What every coordinator runs on. docs/groups.md has the rules.

A coordinator is a `machine` for each shard. The `runtime` hosts each `shard` that the controller has given this node,
with its state in a `journal`, and a `client` reaches whichever node has a shard. `kinds` lists the coordinators.
"""
