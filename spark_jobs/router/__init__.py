"""The router of an event pipeline: the `job` keeps a `stream` going for each route and cluster, of `events`."""
