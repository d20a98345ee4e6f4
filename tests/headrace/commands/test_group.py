import time
from datetime import UTC, datetime

from tests.commands import output_of, refusal_of
from tests.members import ClassicMember, assignment
from tests.wire import PartitionWire


def test_a_group_from_its_first_member_to_its_deletion(cluster, name):
    def group(*arguments, run=output_of):
        return run("group", *arguments, "--dir", cluster.directory)

    def rows(*arguments):
        return [line.split() for line in group(*arguments).splitlines()]

    now_s = time.time()
    with (
        PartitionWire.created(cluster.bootstrap, name) as partition,
        ClassicMember(cluster.bootstrap, name, "a") as member,
    ):
        for age_s in (3000, 2000, 1000):
            partition.write(b"value", timestamp_ms=int((now_s - age_s) * 1000))
        member.join()
        member.sync({member: assignment(name, [0])})
        member.commit(name, 1)

        assert [name, "classic", "stable"] in rows("list")
        *position, lag_s, owner = rows("describe", name)[-1]
        assert (position, owner) == ([name, "0", "1", "3", "2"], "a")
        assert 2000 <= float(lag_s) <= 2001 + time.time() - now_s
        assert group("seek", name, "--to", "latest", run=refusal_of) == f"{name} has members, so stop them first."
        member.leave()

        since = datetime.fromtimestamp(now_s - 1500, UTC).isoformat()
        assert (rows("seek", name, "--to", since)[-1], member.offsets()) == ([name, "0", "2"], {(name, 0): 2})
        assert (rows("seek", name, "--to", 9, "--dry-run")[-1], member.offsets()) == ([name, "0", "3"], {(name, 0): 2})

    _, joined, left, _, _, *moves = rows("history", name, "--moves")
    assert (joined[5:8], left[5:8]) == (["member", "joined", "a"], ["member", "left", "a"])
    assert moves == [["1", f"{name}-0", "-", "a"], ["2", f"{name}-0", "a", "-"]]
    group("delete", name)
    assert (
        group("describe", name, run=refusal_of)
        == group("history", name, run=refusal_of)
        == f"There is no group '{name}'."
    )
