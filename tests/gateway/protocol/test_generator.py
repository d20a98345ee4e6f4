import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateway.protocol import generated
from scripts.generate_codec import APIS, TARGET, generate
from tests.gateway.protocol.oracle import (
    check_request,
    check_response,
    codec,
    full_message,
    messages,
    request_schema,
    response_schema,
)

RARE_CONSTRUCTS = {
    "alter_client_quotas": "float64, and names that a request and its response share",
    "describe_quorum": "uint16, and a struct that two fields share",
    "describe_topic_partitions": "nullable structs and nullable arrays of primitives",
    "sasl_authenticate": "bytes, and a 64-bit duration",
    "sasl_handshake": "no flexible version",
}


def sources(folder):
    return {file.name: file.read_text() for file in folder.glob("*.py")}


def test_the_generated_package_is_current_and_stale_modules_are_removed(tmp_path):
    (tmp_path / "retired.py").write_text("")

    generate(APIS, tmp_path)

    assert sources(tmp_path) == sources(TARGET)


@pytest.fixture(scope="module")
def rare_apis(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    generate(RARE_CONSTRUCTS, folder)
    generated.__path__.append(str(folder))
    yield
    generated.__path__.remove(str(folder))
    for api in RARE_CONSTRUCTS.keys() - APIS:
        sys.modules.pop(f"{generated.__name__}.{api}", None)
        vars(generated).pop(api, None)


@pytest.mark.usefixtures("rare_apis")
@pytest.mark.parametrize("api", RARE_CONSTRUCTS)
@settings(max_examples=10, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_apis_with_rare_constructs_agree_with_kio(api, data):
    for version in codec(api).VERSIONS:
        for check, schema in (
            (check_request, request_schema(api, version)),
            (check_response, response_schema(api, version)),
        ):
            check(api, version, full_message(schema))
            check(api, version, data.draw(messages(schema)))
