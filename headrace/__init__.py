"""What people touch: the command line, and the launcher that assembles roles into processes.

`node` wires the roles of one process together, `process` gives it sockets and signals, and `launcher` starts a local
cluster by its `layout`. This package may import every service. Nothing imports it.
"""
