"""Rebuilds a quorum from a backup, over the brokers that there are. See `docs/backup.md`.

`backup` is the file, and `seeding` makes a voter's directory of it. The quorum's leader then runs `service`, which
gathers `evidence` from the brokers. `topics`, `partitions`, `findings` and `decision` are the rules that act on that.
"""
