"""`headrace doctor`, which says why an advertised address cannot be reached."""
