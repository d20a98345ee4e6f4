"""A module for each part of the console. A page takes a `Visit`, and may raise a `Problem` or a `Refusal`."""
