"""Who a peer is and what it may do: certificates, password hashes, name rules and ACLs. See `docs/security.md`."""
