"""The parts of `scripts.generate_codec`.

`schema` merges kio's versions of a message into one description. `reading` and `writing` turn that into methods, and
`modules` into files. Only `schema` imports kio.
"""
