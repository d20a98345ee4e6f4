"""The web console. docs/console.md explains it.

`server` takes a request past the `guards`, learns from a gateway who the `viewer` is, and hands a `visit` to one of
the `pages`. A page reads the metadata image and other `sources` itself, and shows only what the viewer may see.
Records and changes go through a gateway, which checks them as it would a client's.
"""
