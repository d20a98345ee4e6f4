"""Works out the nodes that the load `needs`, with no I/O, and has the `scaler` add and remove them through a hook."""
