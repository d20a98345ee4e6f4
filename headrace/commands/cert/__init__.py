"""`headrace cert`: certificates for a trial of TLS."""
