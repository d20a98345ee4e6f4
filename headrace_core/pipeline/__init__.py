"""What the parts of an event pipeline share. docs/pipeline.md has the manual.

An operator's `declaration` names clusters, topics in `tiers`, and routes. The `directory` says where each topic is just
now: it lies in an object store, which producers, routers and a failover all poll. `admin` works on one cluster.
"""
