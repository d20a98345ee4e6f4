"""`headrace metadata`: backing up the quorum, and restoring it."""
