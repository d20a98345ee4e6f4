from tests.commands import output_of, refusal_of
from tests.members import GroupWire
from tests.transactions import COMMIT, VERSION_2, TransactionalProducer, committed_values
from tests.wire import PartitionWire


def test_an_operator_finds_what_holds_a_partition_and_aborts_it(cluster, name):
    def txn(*arguments, run=output_of):
        return run("txn", *arguments, "--dir", cluster.directory)

    def rows(*arguments):
        return [line.split() for line in txn(*arguments).splitlines()]

    with (
        PartitionWire.created(cluster.bootstrap, name) as partition,
        TransactionalProducer(cluster.bootstrap, f"{name}-stuck", VERSION_2) as stuck,
        TransactionalProducer(cluster.bootstrap, f"{name}-later", VERSION_2) as later,
        GroupWire(cluster.bootstrap, "readers") as group,
    ):
        stuck.init(), later.init()
        partition.write(b"before")
        stuck.write(partition, b"stuck")
        later.write(partition, b"later")
        later.write_offset(group, name, 1)
        held = [name, "0", "1", "3", stuck.transactional_id, str(stuck.id)]

        assert [stuck.transactional_id, "Ongoing", str(stuck.id), "0"] in [row[:4] for row in rows("list", "--open")]
        assert rows("describe", "--topic", name)[1][:6] == held
        described = rows("describe", later.transactional_id)
        assert (described[0][1], described[3][:6], described[-1]) == ("Ongoing;", held, ["readers"])

        txn("abort", stuck.transactional_id)

        stuck.await_state("CompleteAbort")
        later.finish(COMMIT)
        assert (stuck.end(COMMIT), committed_values(partition)) == ("PRODUCER_FENCED", [b"before", b"later"])
        assert txn("abort", later.transactional_id, run=refusal_of) == "No transaction is open."
        assert txn("describe", "nobody", run=refusal_of) == "There is no transactional id 'nobody'."
