"""What people touch: the command line, and the launcher that assembles roles into processes.

`node` wires the roles of one process together, `process` gives it sockets and signals, and `launcher` starts a local
cluster by its `layout`. `testing` and `pytest_plugin` give such a cluster to an application's tests.

`command_tree` lists the nouns of the command line. Each `*_commands` module declares verbs, finds its cluster through
`connections`, and prints through `output`. This package may import every service, and none imports it.
"""
