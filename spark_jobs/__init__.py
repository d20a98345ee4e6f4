"""Jobs on Spark: the audit of the metadata log, and the offline load of a topic. It imports only `headrace_core`."""
