"""How a service reaches a broker: the `interface`, its `remote` implementation, and `brokers`, which picks one."""
