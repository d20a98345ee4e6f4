"""What a broker does for the partitions that it leads. docs/replication.md has the rules.

`isr` holds the rules and `leadership` applies them to a replica. A `feed` streams batches to one follower, and
`oversight` keeps time and asks the controller for changes.
"""
