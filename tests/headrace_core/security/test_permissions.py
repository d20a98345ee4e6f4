import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace_core.security.acls import Acl, Operation, Pattern, Permission, Permissions, Resource

READ, WRITE, TOPIC = Operation.READ, Operation.WRITE, Resource.TOPIC


def acl(name, pattern=Pattern.LITERAL, permission=Permission.ALLOW, operation=READ, host="*"):
    return Acl(TOPIC, name, pattern, "User:alice", host, operation, permission)


names = st.text("ab*", min_size=1, max_size=3)
acls = st.builds(acl, names, st.sampled_from(Pattern), st.sampled_from(Permission), st.sampled_from([READ, WRITE]))


@given(st.lists(acls, max_size=8), st.lists(names, min_size=5), st.booleans())
def test_the_index_decides_as_a_look_at_every_acl_would(own, asked, is_open):
    def expected(name):
        covering = [each for each in own if each.covers(name)]
        verdicts = {each.permission for each in covering if each.operation == READ}
        return verdicts == {Permission.ALLOW} or (is_open and not covering)

    permissions = Permissions({"User:alice": own}, "User:alice", "127.0.0.1", is_open)

    assert [permissions.allow(READ, TOPIC, name) for name in asked] == list(map(expected, asked))
    candidates = ["z", *(each.name + end for each in own for end in ("", "z"))]
    assert permissions.allow_some(READ, TOPIC) == any(map(expected, candidates))


def test_many_acls_do_not_multiply_the_cost_of_many_names():
    own = [acl(f"topic-{number}-", pattern) for number in range(1000) for pattern in Pattern]
    permissions, began_s = Permissions({"User:alice": own}, "User:alice", "127.0.0.1", False), time.process_time()

    assert not permissions.allow_some(WRITE, TOPIC)
    assert sum(permissions.allow(READ, TOPIC, f"topic-{number}-a") for number in range(3000)) == 1000
    assert time.process_time() - began_s < 1


@pytest.mark.parametrize(("host", "is_allowed"), [("fd00::a", False), ("fd00:0:0:0:0:0:0:a", False), ("fd00::b", True)])
def test_an_ipv6_address_is_denied_also_as_kafka_spells_it(host, is_allowed):
    own = [acl("*"), acl("*", permission=Permission.DENY, host=host)]

    assert Permissions({"User:alice": own}, "User:alice", "fd00::a", False).allow(READ, TOPIC, "a") == is_allowed
