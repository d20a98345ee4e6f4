"""Works out the nodes that the load `needs` and the `steps` there, with no I/O. The `scaler` takes them, by a hook."""
