"""What a gateway does on behalf of the console's users. It builds on `gateway.http`, but needs no HTTP server."""
