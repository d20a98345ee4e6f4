"""The classic protocol, in which the group's leader assigns.

`membership` has its states and transitions, and `roster` the members. `payloads` looks into what consumers send.
"""
