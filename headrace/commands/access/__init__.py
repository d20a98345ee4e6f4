"""`headrace tenant`, `user` and `acl`: who may do what."""
