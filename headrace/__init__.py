"""What people touch: the command line, and the launcher that assembles roles into processes.

It may import every service. Nothing imports it.
"""
