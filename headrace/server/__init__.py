"""One process of a cluster, as `headrace run` starts it.

`node` wires the roles together, and the simulator runs it too. `process` gives it sockets and signals, and `runtime`
sets up the interpreter. `vitals` is what the process tells of itself, which `monitoring` serves over HTTP.
"""
