import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from kio.schema.index import schema_name_map

from gateway.protocol.message import write_response
from scripts.generate_codec import APIS
from tests.gateway.protocol.oracle import (
    API_VERSIONS,
    check_request,
    check_response,
    codec,
    full_message,
    kio_response,
    messages,
    request_schema,
    response_schema,
    to_ours,
)

every_version = pytest.mark.parametrize(("api", "version"), API_VERSIONS)
few_examples = settings(max_examples=20, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@every_version
@few_examples
@given(data=st.data())
def test_any_request_written_by_kio_reads_back_equal(api, version, data):
    check_request(api, version, data.draw(messages(request_schema(api, version))))


@every_version
@few_examples
@given(data=st.data())
def test_any_response_is_read_equal_by_kio(api, version, data):
    check_response(api, version, data.draw(messages(response_schema(api, version))))


@every_version
def test_messages_with_every_field_set_agree_with_kio(api, version):
    check_request(api, version, full_message(request_schema(api, version)))
    check_response(api, version, full_message(response_schema(api, version)))


@pytest.mark.parametrize("api", APIS)
def test_a_response_built_for_the_newest_version_is_valid_in_every_version(api):
    response = to_ours(api, full_message(response_schema(api, codec(api).VERSIONS[-1])))

    for version in codec(api).VERSIONS:
        correlation_id, _ = kio_response(response_schema(api, version), write_response(3, response, version).frame())
        assert correlation_id == 3


@pytest.mark.parametrize("api", APIS)
def test_every_version_that_kio_knows_is_generated(api):
    assert list(codec(api).VERSIONS) == sorted(schema_name_map[api])
