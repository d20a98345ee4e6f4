import subprocess
import sys

# In a process of its own, whose heap no other test changes.
STORY = """
import psutil
from headrace_core.coordinator.transactions import participants_of
from headrace_core.generated.transactions_pb2 import EndTransaction, InitProducer, TransactionState
from txn_coordinator.transactional_id import TransactionalId

found = TransactionalId(TransactionState(), lambda: 1)
found.init(None, InitProducer(timeout_ms=60_000))
participants = participants_of([(bytes(16), 0)], ["a group with a long name" * 40])
before = psutil.Process().memory_info().rss
for _ in range(30_000):
    found.add(found.state.producer, participants, 0)
    found.end(found.state.producer, EndTransaction(commits=True), 0)
    found.take_changes(0)
    found.complete()
print(found.state.number, (psutil.Process().memory_info().rss - before) >> 20)
"""


def test_an_id_does_not_grow_with_its_transactions():
    told = subprocess.run([sys.executable, "-c", STORY], capture_output=True, text=True, check=True).stdout

    transactions, grown_mib = map(int, told.split())
    assert transactions == 30_000
    assert grown_mib < 5
