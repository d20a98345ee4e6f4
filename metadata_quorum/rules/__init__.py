"""What the controller decides. Each rule is a plain function from an image to records, with no I/O and no `await`."""
