"""What a leader does about transactions. docs/transactions.md has the reasons.

`rules` says which batches and markers a partition takes, and `admissions` asks the coordinator on a batch's behalf.
`overdue` settles a transaction that nobody is going to end. What is stored belongs to `data_plane.log`.
"""
