"""Client quotas. No default is ever set, since it would slow the other stories."""

from tests.security.requests import entity, quota_change

_EXACTLY, _THE_DEFAULT, _ANY = range(3)
_ADDRESS = "192.0.2.7"


def _part(kind, name=None, match_type=None):
    by_name = _ANY if name is None else _EXACTLY
    return {"entity_type": kind, "match": name, "match_type": by_name if match_type is None else match_type}


def _own(ask):
    return lambda answer: (
        answer | {"entries": answer["entries"] and [each for each in answer["entries"] if ask.prefix in str(each)]}
    )


def describe_client_quotas(ask):
    user, client = ask.name("user"), ask.name("client")
    subjects = [entity(user=user), entity(client_id=client), entity(user=user, client_id=client)]
    subjects += [entity(user=user, client_id=None), entity(user=None, client_id=client)]
    changes = [quota_change(each, producer_byte_rate=1000 + index) for index, each in enumerate(subjects)]
    changes.append(quota_change(entity(ip=_ADDRESS), connection_creation_rate=5))
    ask.wire.call("alter_client_quotas", entries=changes)
    ask.settle()
    filters = {
        "everything": [],
        "a user": [_part("user", user)],
        "any user": [_part("user")],
        "the default user": [_part("user", None, _THE_DEFAULT)],
        "a client id": [_part("client-id", client)],
        "a user with any client id": [_part("user", user), _part("client-id")],
        "a user with the default client id": [_part("user", user), _part("client-id", None, _THE_DEFAULT)],
        "an unknown user": [_part("user", ask.name("absent"))],
    }
    for label, components in filters.items():
        ask(label, _own(ask), components=components)
        ask(f"{label}, strictly", _own(ask), components=components, strict=True)
    ask("an address", components=[_part("ip", _ADDRESS)])
    ask("an address with a user", components=[_part("ip"), _part("user")])
    ask("an unknown kind", components=[_part("team")])
    ask("an empty kind", components=[_part("")])
    ask("a kind twice", components=[_part("user")] * 2)
    ask("exactly, without a name", components=[_part("user", None, _EXACTLY)])
    ask("any, with a name", components=[_part("user", user, _ANY)])
    ask("an unknown match", components=[_part("user", None, 7)])


def alter_client_quotas(ask):
    user = entity(user=ask.name("user"))

    def change(label, subject=user, validate_only=False, **values):
        ask(label, entries=[quota_change(subject, **values)], validate_only=validate_only)

    change("ordinary", producer_byte_rate=1000, consumer_byte_rate=2000, request_percentage=1.5)
    change("a removal", consumer_byte_rate=None, controller_mutation_rate=0.5)
    change("the removal of what is not set", consumer_byte_rate=None)
    change("the removal of an unknown key", speed=None)
    change("only validated", validate_only=True, producer_byte_rate=5)
    change("nothing")
    change("an unknown key", producer_byte_rate=7, speed=1)
    change("zero", producer_byte_rate=0)
    change("a negative rate", request_percentage=-1)
    change("a fraction of a byte", producer_byte_rate=1.5)
    change("too many bytes", producer_byte_rate=1e30)
    change("a key of addresses", connection_creation_rate=1)
    change("no entity", [], producer_byte_rate=1)
    change("an empty name", entity(user=""), producer_byte_rate=1)
    change("an unknown kind", entity(team="a"), producer_byte_rate=1)
    change("an address", entity(ip=_ADDRESS), connection_creation_rate=5)
    change("an address with a key of users", entity(ip=_ADDRESS), producer_byte_rate=1)
    change("an address with a user", [*entity(ip=_ADDRESS), *user], connection_creation_rate=1)
    twice = quota_change(user, producer_byte_rate=3)
    ask("a key twice", entries=[twice | {"ops": twice["ops"] * 2}])
    ask.settle()
    ask.check("the outcome", "describe_client_quotas", components=[_part("user", ask.name("user"))])


STORIES = [describe_client_quotas, alter_client_quotas]
