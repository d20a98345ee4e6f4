"""One module for each Kafka API. Each has a handler, and a row for the table in `gateway.dispatch`."""
