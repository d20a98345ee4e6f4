"""ACLs and passwords, and what each API answers to a client that lacks a permission."""

from tests.differential.servers import DESCRIBER, NO_TOPICS, OUTSIDER
from tests.security.requests import (
    ALL,
    CLUSTER,
    DENY,
    DESCRIBE,
    GROUP,
    LITERAL,
    MATCH,
    PREFIXED,
    READ,
    TOPIC,
    WRITE,
    Things,
    acl,
    acl_filter,
    requests_about,
)


def denied(ask):
    """It follows each story."""
    needs = requests_about(Things("any"))[ask.api].needs
    topic = ask.topic("guarded") if any(resource == TOPIC for _, resource in needs) else ask.absent
    fields = requests_about(Things(topic.name, topic.id))[ask.api].fields
    hosts = {"without any permission": OUTSIDER}
    if len(needs) > 1 and topic is not ask.absent:
        hosts["without a permission on the topic"] = NO_TOPICS
    if needs and all(operation != DESCRIBE for operation, _ in needs):
        hosts["with the permission to describe"] = DESCRIBER
    for label, host in hosts.items() if ask.api != "api_versions" else ():
        ask.source_host = host
        ask(label, **fields)


def sasl_handshake(ask):
    ask("on a listener without SASL", mechanism="PLAIN")


def sasl_authenticate(ask):
    ask("on a listener without SASL", auth_bytes=b"\0user\0password")


def _own_acls(ask):
    user = f"User:{ask.name('user')}"
    acls = [acl(user, READ, TOPIC, ask.name("orders")), acl(user, WRITE, TOPIC, ask.name("or"), PREFIXED)]
    acls += [acl(user, READ, TOPIC), acl(user, ALL, GROUP, ask.name("orders"), permission=DENY, host="192.0.2.1")]
    ask.wire.call("create_acls", creations=acls)
    ask.settle()
    return user


def _filters(ask, user):
    filters = {
        "by name": {"resource_name_filter": ask.name("orders")},
        "by name, of topics": {"resource_name_filter": ask.name("orders"), "resource_type_filter": TOPIC},
        "the wildcard": {"resource_name_filter": "*", "pattern_type_filter": LITERAL},
        "what covers a name": {"resource_name_filter": ask.name("orders"), "pattern_type_filter": MATCH},
        "what covers any name": {"pattern_type_filter": MATCH},
        "prefixes": {"pattern_type_filter": PREFIXED},
        "by host": {"host_filter": "*"},
        "by operation": {"operation": ALL},
        "denials": {"permission_type": DENY},
        "an empty name": {"resource_name_filter": ""},
        "of one principal": {},
    }
    return {label: acl_filter(principal_filter=user, **parts) for label, parts in filters.items()}


def describe_acls(ask):
    for label, given in _filters(ask, _own_acls(ask)).items():
        ask(label, **given)
    ask("an unknown operation", **acl_filter(operation=99))


def delete_acls(ask):
    for label, given in _filters(ask, _own_acls(ask)).items():
        _own_acls(ask)
        ask(label, filters=[given])
    ask("again", filters=[given])
    _own_acls(ask)
    ask("two filters that overlap", filters=[given, given])
    ask("an unknown operation", filters=[acl_filter(principal_filter="User:nobody", operation=99)])
    ask("no filter")


def create_acls(ask):
    user = f"User:{ask.name('user')}"
    ordinary = acl(user, READ, TOPIC, ask.name("orders"))
    ask("ordinary, and twice", creations=[ordinary] * 2)
    ask("on the cluster", creations=[acl(user, DESCRIBE, CLUSTER)])
    for label, parts in {
        "another name of the cluster": {"resource_type": CLUSTER},
        "no name": {"resource_name": ""},
        "a principal without a type": {"principal": "alice"},
        "any kind of resource": {"resource_type": 1},
        "any pattern": {"resource_pattern_type": MATCH},
        "any operation": {"operation": 1},
        "any permission": {"permission_type": 1},
        "an unknown operation": {"operation": 99},
    }.items():
        ask(label, creations=[ordinary | parts])
    ask("none")
    ask.settle()
    ask.check("what was stored", "describe_acls", **acl_filter(principal_filter=user))


def _upsertion(name, mechanism=1, iterations=4096):
    return {
        "name": name,
        "mechanism": mechanism,
        "iterations": iterations,
        "salt": b"salt",
        "salted_password": bytes(32),
    }


def alter_user_scram_credentials(ask):
    user, other = ask.name("user"), ask.name("other")
    ask("ordinary", upsertions=[_upsertion(user), _upsertion(other, 2)])
    ask("again, with more iterations", upsertions=[_upsertion(user, iterations=16_384)])
    for iterations in 4095, 16_385:
        ask(f"{iterations} iterations", upsertions=[_upsertion(user, iterations=iterations)])
    ask("no name", upsertions=[_upsertion("")])
    ask("an unknown mechanism", upsertions=[_upsertion(user, 0)], deletions=[{"name": other, "mechanism": 3}])
    ask("both mechanisms of one user", upsertions=[_upsertion(user), _upsertion(user, 2)])
    ask("set and deleted", upsertions=[_upsertion(user)], deletions=[{"name": user, "mechanism": 1}])
    ask("deleted, and never set", deletions=[{"name": user, "mechanism": 2}, {"name": other, "mechanism": 2}])
    ask("none")
    ask.settle()
    ask.check("what was stored", "describe_user_scram_credentials", users=[{"name": user}, {"name": other}])


def describe_user_scram_credentials(ask):
    user = ask.name("user")
    for mechanism in 1, 2:
        ask.wire.call("alter_user_scram_credentials", upsertions=[_upsertion(user, mechanism, 4096 * mechanism)])
    ask.settle()
    ask("known and unknown", users=[{"name": user}, {"name": ask.name("absent")}])
    ask("one twice", users=[{"name": user}] * 2)
    ask("all", ask.own("results", "user"), users=None)
    ask("an empty list", ask.own("results", "user"), users=[])


STORIES = [
    *(sasl_handshake, sasl_authenticate, describe_acls, create_acls, delete_acls),
    *(alter_user_scram_credentials, describe_user_scram_credentials),
]
