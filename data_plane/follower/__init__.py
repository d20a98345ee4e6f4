"""What a broker does for the partitions that it follows. docs/replication.md has the rules.

An `upstream` is the stream to one leader, and `upstreams` keeps one for each leader that is followed.
"""
