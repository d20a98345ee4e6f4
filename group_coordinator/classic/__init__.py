"""The classic protocol, in which the group's leader assigns.

`membership` has its states and transitions, `roster` the members, and `views` what others are told.
"""
