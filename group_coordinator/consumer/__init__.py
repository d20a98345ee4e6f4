"""The consumer protocol (KIP-848), in which the coordinator assigns and members follow one at a time.

`membership` moves each `member` towards its target, which one of the `assignors` computes from the `subscriptions`.
"""
