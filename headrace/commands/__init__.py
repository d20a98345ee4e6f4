"""The nouns of the command line, which `headrace.cli.tree` lists.

A `verbs` module, or a noun that is a single module, declares arguments and help. It imports the modules that do the
work only when a verb runs, so that help and completion are quick. A verb finds its cluster through `cli.connections`,
and prints through `cli.output`.
"""
