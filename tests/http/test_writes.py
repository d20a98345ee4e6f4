import base64
import gzip
import json
import random
import subprocess

import pytest
from kafka.partitioner.default import murmur2

from benchmarks.testbed import Headrace, Topics
from tests.conftest import DISKLESS, SETTINGS
from tests.http.client import BINARY, JSON, LINES, Http

GOOD = b'{"value": 1}'


def stored(topics, topic):
    return [(each.key(), each.value()) for each in topics.read_committed(topic, 1)[0]]


def test_each_form_is_stored_as_a_kafka_consumer_expects(http, topics, topic):
    as_json = '{"records": [{"key": "\\u00e9", "value": {"price": 1.10, "name": "café"}}, {"key": 7, "value": null}]}'

    assert http.post(topic, as_json.encode()).places == [(0, 0), (0, 1)]
    assert http.post(topic, [{"key": "AP8=", "value": "AAEC"}, {"value": ""}], BINARY).places == [(0, 2), (0, 3)]
    assert http.post(topic, b'{"a": 1}\n[2]\n', LINES).places == [(0, 4), (0, 5)]

    assert stored(topics, topic) == [
        ('"é"'.encode(), '{"price":1.10,"name":"café"}'.encode()),
        (b"7", None),
        (b"\0\xff", b"\0\1\2"),
        (None, b""),
        (None, b'{"a":1}'),
        (None, b"[2]"),
    ]


def test_curl_creates_a_topic_on_demand_at_the_address_in_the_cluster_file(cluster, topics, name):
    url = json.loads((cluster.directory / "cluster.json").read_text())["http"]

    output = subprocess.check_output(["curl", "-sS", f"{url}/topics/{name}", "--json", '{"records":[{"value":1}]}'])

    assert json.loads(output)["offsets"] == [{"partition": 0, "offset": 0, "error_code": None, "error": None}]
    assert stored(topics, name) == [(None, b"1")]


def test_keys_go_where_the_java_client_sends_them_on_any_leader(shared_clusters, name):
    cluster, keys = shared_clusters("separate"), [random.randbytes(size) for size in range(40)]
    Topics(cluster.bootstrap).create(name, 7, 3)
    with Http(cluster.http) as http:
        places = http.post(name, [{"key": base64.b64encode(each).decode()} for each in keys], BINARY).places
        given = http.post(name, [{"key": "k", "partition": index} for index in range(7)]).places

    assert [partition for partition, _ in places] == [(murmur2(each) & 0x7FFFFFFF) % 7 for each in keys]
    assert [partition for partition, _ in given] == list(range(7))


@pytest.mark.parametrize("config", [{}, DISKLESS], ids=["replicated", "diskless"])
def test_records_that_need_several_batches_keep_their_order(http, topics, name, config):
    topics.create(name, config=config | {"max.message.bytes": "1000"})
    values = [f"{number:0200}" for number in range(30)]

    assert http.post(name, [{"value": each} for each in values]).places == [(0, n) for n in range(30)]
    assert http.values(name) == values


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: ("\n \n" + text.replace("\n", "\n\n")).encode(),
        lambda text: text.rstrip().encode(),
    ],
    ids=["CRLF", "CR", "byte-order mark", "blank lines", "no last line end"],
)
def test_a_body_as_people_save_it_gives_the_same_records(http, topic, save):
    http.post(topic, save('{"name": "Zoë\u2028"}\n{"name": "Ømer"}\n'), LINES)
    http.post(topic, save('{"records": [\n{"value": {"name": "Zoë\u2028"}},\n{"value": {"name": "Ømer"}}\n]}\n'))

    assert http.values(topic) == [{"name": "Zoë\u2028"}, {"name": "Ømer"}] * 2


def test_a_compressed_body_is_expanded_up_to_the_limit(http, topic):
    headers = {"Content-Encoding": "gzip"}

    assert http.post(topic, gzip.compress(b"1\n2\n"), LINES, **headers).places == [(0, 0), (0, 1)]
    bomb = http.post(topic, gzip.compress(b" " * (10 << 20)) * 10, LINES, **headers)

    assert bomb.problem == (41301, "A body has at most 8388608 bytes.")


def test_a_compressed_body_is_taken_whole_or_not_at_all(http, topic):
    packed = gzip.compress(b"1\n22222222\n", compresslevel=0)

    def post(content, encoding="gzip"):
        return http.post(topic, content, LINES, **{"Content-Encoding": encoding})

    for damaged in packed[:-12], packed[:-1], packed.replace(b"222", b"333"), b"1\n":
        code, message = post(damaged).problem
        assert (code, message.partition(":")[0]) == (42201, "The body is not a whole gzip stream")
    assert post(packed, "snappy").problem == (41501, "The Content-Encoding must be gzip, or absent.")
    assert post(packed + gzip.compress(b"3\n")).status == 200

    assert http.values(topic) == [1, 22222222, 3]


@pytest.mark.parametrize("parameters", ["; charset=UTF-8", " ; a*", ";" + "(" * 3000], ids=["usual", "cut", "nested"])
def test_the_parameters_of_a_content_type_are_passed_over(http, topic, parameters):
    assert http.post(topic, [{"value": 1}], JSON.upper() + parameters).places == [(0, 0)]


def test_a_whole_request_of_the_rest_proxy_is_taken_unless_it_names_a_schema(http, topic):
    request = dict.fromkeys(["key_schema", "key_schema_id", "value_schema", "value_schema_id"])
    request["records"] = [{"key": None, "value": 1, "partition": None}]

    assert http.post(topic, json.dumps(request).encode()).places == [(0, 0)]
    assert "value_schema_id" in http.post(topic, json.dumps(request | {"value_schema_id": 7}).encode()).problem[1]


@pytest.mark.parametrize(
    ("content_type", "body", "code", "message"),
    [
        (JSON, b'{"records": [%s, {"vaule": 2}]}' % GOOD, 42201, "records[1]: Object contains unknown field `vaule`"),
        (JSON, b'{"records": [%s, {"partition": "0"}]}' % GOOD, 42201, "records[1].partition: Expected `int | null`"),
        (JSON, b'{"records": [%s, {"partition": 1}]}' % GOOD, 40402, "records[1]: the topic has no partition 1"),
        (JSON, b'{"records": [%s, {"partition": -1}]}' % GOOD, 40402, "records[1]: the topic has no partition -1"),
        (JSON, b'{"records": [%s, {"key": 1e999}]}' % GOOD, 42201, "records[1]: Number out of range"),
        (JSON, b'{"records": [%s,\n{"value": NaN}]}' % GOOD, 42201, "Line 2, byte 11: JSON is malformed"),
        (JSON, b'{"records": [%s' % GOOD, 42201, "truncated"),
        (JSON, b"[%s]" % GOOD, 42201, 'The body is not of the form {"records": [...]}'),
        (JSON, b'{"records": []}', 42201, "The body has no records"),
        (JSON, b'{"records": [{"value": %s}]}' % (b"[" * 100_000), 42201, "recursion"),
        (JSON, b'{"records": [%s, {"value": "%s"}]}' % (GOOD, b"x" * (1 << 20)), 41301, "records[1]: it takes"),
        (BINARY, b'{"records": [{"value": "AA=="}, {"value": "?"}]}', 42201, "records[1].value: Invalid base64"),
        (LINES, b"1\n\n{oops}\n", 42201, "Line 3: JSON is malformed"),
        (LINES, b"1\n2 3\n", 42201, "Line 2: JSON is malformed: trailing characters"),
        (LINES, '1\n"é"\n'.encode("cp1252"), 42201, "Line 2, byte 2: the body is not UTF-8"),
        (LINES, "1\n".encode("utf-16"), 42201, "the body is not UTF-8"),
        (LINES, b"1\n" * 50_001, 41301, "A request has at most 50000 records"),
        ("application/x-www-form-urlencoded", GOOD, 41501, "The Content-Type must be"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_body_is_named_and_stores_nothing_and_creates_nothing(
    http, topics, topic, content_type, body, code, message
):
    for each in topic, f"{topic}-new":
        told_code, told = http.post(each, body, content_type).problem
        assert (told_code, message in told) == (code, True), told

    assert topics.end_offsets(topic, 1) == [0]
    assert f"{topic}-new" not in http.get("/topics").body


def test_a_compacted_topic_takes_nothing_of_a_body_with_a_keyless_record(http, topics, name):
    topics.create(name, 2, config={"cleanup.policy": "compact"})

    refused = http.post(name, [{"key": 1, "partition": 0}, {"value": 1, "partition": 1}])

    assert refused.problem == (42201, "records[1]: it has no key, which a compacted topic needs.")
    assert topics.end_offsets(name, 2) == [0, 0]


def test_a_write_outlasts_its_leader_and_says_which_records_a_lost_partition_has_not_taken(tmp_path):
    with Headrace(tmp_path / "data", 3, settings=SETTINGS) as cluster, Http(cluster.http) as http:
        topics, everywhere = Topics(cluster.bootstrap), [{"value": 1, "partition": index} for index in range(3)]
        topics.create("replicated", 3, 3)
        topics.create("single", 3, 1)
        lost = topics.leaders("single").index(3)
        assert http.post("replicated", everywhere).places == [(0, 0), (1, 0), (2, 0)]

        cluster.kill("node-3")

        outcomes = http.post("single", everywhere).body["offsets"]
        assert [each["error_code"] for each in outcomes] == [2 if index == lost else None for index in range(3)]
        assert http.post("replicated?acks=1", everywhere).places == [(0, 1), (1, 1), (2, 1)]
        assert {http.post("single", [{"value": 1}]).places[0][0] for _ in range(30)} == {0, 1, 2} - {lost}
