"""Every script that has a removal patch.

Run as a program with HEADRACE_INTERPRETED set, since compiled modules cannot be patched, it prints what is found then.
"""

import json

from tests.simulation import (
    coordinator_invariants,
    diskless_invariants,
    invariants,
    marker_invariants,
    producer_invariants,
    transaction_invariants,
)
from tests.simulation.__main__ import prepare_worker

INVARIANTS = (
    invariants.INVARIANTS
    | producer_invariants.INVARIANTS
    | transaction_invariants.INVARIANTS
    | marker_invariants.INVARIANTS
    | coordinator_invariants.INVARIANTS
    | diskless_invariants.INVARIANTS
)

if __name__ == "__main__":
    prepare_worker()
    print(json.dumps({name: invariant.perform_without() for name, invariant in INVARIANTS.items()}))
