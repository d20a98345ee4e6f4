"""What people touch. This package may import every service, and none imports it.

Each layer imports only those below it:

- `testing` with `pytest_plugin`, and `events`, are libraries for applications.
- `commands` has the nouns of the command line.
- `cli` is what all commands stand on: the entry point, profiles and output.
- `clients` call a running cluster, and `local` starts one on this machine.
- `server` is one process of a cluster.
- `sources` gathers settings.
"""
