"""How a service reaches a broker: the `interface`, its `remote` implementation, and `brokers`, which picks one.

`writes` has the appends that a service makes for itself.
"""
