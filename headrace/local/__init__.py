"""A cluster on this machine, as `headrace up` runs it.

`launcher` turns a `layout` of processes and ports into a `plan` of command lines. It runs a single process itself, and
several as `children`, whose number `scaling` changes. Commands find the cluster through `cluster_file`.
"""
