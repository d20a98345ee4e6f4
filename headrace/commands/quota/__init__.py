"""`headrace quota`: limits on tenants, users and clients."""
