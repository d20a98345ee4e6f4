"""What all commands stand on.

`entry` runs the verb that `tree` finds, and `command_types` gives each its common options. `connections` and `profiles`
say which cluster is meant. `output` and `tables` print results, and `terminal` talks to the person who watches.
"""

from headrace.cli.entry import execute, main

__all__ = ["execute", "main"]
