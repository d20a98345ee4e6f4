"""`headrace audit` and `export`, which run `spark_jobs`."""
