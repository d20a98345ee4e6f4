"""Records over HTTP. docs/http.md has the manual, and `openapi.json` the contract.

The `server` finds out who `callers` are. `bodies` are read into records, and `writes` and `reads` pass through the
handlers of Produce and Fetch, so that every rule of the Kafka listener holds. `uploads` and `downloads` each have a
`room` that bounds their memory. It is imported with its first caller.
"""
