"""Rules for names, in Kafka's syntax."""

import pytest

from headrace_core.security.name_rules import kerberos_rules, plain_rules

_OF_SUBJECTS = (
    "RULE:^CN=(.*?),OU=ServiceUsers.*$/$1/,\n"
    "RULE:^CN=(.*?),OU=(.*?),O=(.*?),L=(.*?),ST=(.*?),C=(.*?)$/$1@$2/L, "
    r"RULE:^CN=(\w+),O=(\w+)$/$2\/$1/,"
    "DEFAULT"
)
_OF_KERBEROS_NAMES = r"RULE:[1:$1@$0](.*@PARTNER\.ORG)s/@.*///L,RULE:[2:$1-$2](app-.*)s/\./_/g,DEFAULT"


@pytest.mark.parametrize(
    ("subject", "name"),
    [
        ("CN=serviceuser,OU=ServiceUsers,O=Unknown,L=Unknown,ST=Unknown,C=Unknown", "serviceuser"),
        ("CN=adminUser,OU=Admin,O=Unknown,L=Unknown,ST=Unknown,C=Unknown", "adminuser@admin"),
        ("CN=alice,O=acme", "acme/alice"),
        ("CN=other", "CN=other"),
    ],
)
def test_the_first_rule_that_matches_a_subject_names_it(subject, name):
    assert plain_rules(_OF_SUBJECTS)(subject) == name


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("Alice@PARTNER.ORG", "alice"),
        ("app/a.b.c@ANY.ORG", "app-a_b_c"),
        ("kafka/host@OWN.ORG", "kafka"),
        ("alice@FOREIGN.ORG", None),
    ],
)
def test_a_kerberos_name_of_another_realm_needs_a_rule(given, name):
    assert kerberos_rules(_OF_KERBEROS_NAMES, "OWN.ORG")(given) == name


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        *((plain_rules, each) for each in ("", "RULE:a/b", "RULE:(/b/", "RULE:a/$1/", "DEFAULT DEFAULT")),
        *((kerberos_rules, each) for each in ("RULE:$1", "RULE:[1:$2]", "RULE:[1:$1]s/a/$1/")),
    ],
)
def test_a_rule_that_could_never_work_is_refused(parse, text):
    with pytest.raises(ValueError, match=r"no rule starts|not a regular expression|refers to more"):
        parse(text)
