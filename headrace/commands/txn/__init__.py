"""`headrace txn`: open transactions, and ending them by force."""
