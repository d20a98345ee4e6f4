"""The records of diskless topics: the `writer` puts them in objects, and the `reader` gets them through the `cache`."""
