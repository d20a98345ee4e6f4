import socket
from urllib.parse import urlsplit

import jsonschema
import pytest
from openapi_spec_validator import validate

from gateway.http.routes import ROUTES
from tests.batches import build_batch
from tests.http.client import Http
from tests.transactions import ABORT, COMMIT, VERSION_2, TransactionalProducer
from tests.wire import PartitionWire


def test_pages_follow_each_other_from_inside_a_compressed_batch(cluster, http, topic):
    with PartitionWire(cluster.bootstrap, topic) as partition:
        partition.produce(build_batch([b"%d" % number for number in range(5)], codec="gzip", timestamp_ms=7))

    page = http.fetch(topic, "offset=1&count=2").body

    records = [{"offset": number, "timestamp": 7, "key": None, "value": number} for number in (1, 2)]
    assert page == {"records": records, "next_offset": 3, "end_offset": 5}
    assert http.values(topic, "offset=3") == [3, 4]
    assert http.fetch(topic, "offset=latest").body == {"records": [], "next_offset": 5, "end_offset": 5}


def test_only_committed_records_are_read(cluster, http, topic):
    with (
        PartitionWire(cluster.bootstrap, topic) as partition,
        TransactionalProducer(cluster.bootstrap, topic, VERSION_2) as producer,
    ):
        producer.init()
        for value, outcome in (b"1", COMMIT), (b"2", ABORT), (b"3", COMMIT):
            producer.write(partition, value)
            producer.finish(outcome)
        producer.write(partition, b"4")

    assert http.values(topic) == [1, 3]
    assert http.fetch(topic, "offset=2").body["next_offset"] == 6


def test_a_fetch_waits_for_a_record(cluster, http, topic):
    with Http(cluster.http) as waiting:
        waiting.send("GET", f"/topics/{topic}/partitions/0/records?offset=0&wait_ms=25000")
        http.post(topic, [{"value": "news"}])

        assert [each["value"] for each in waiting.receive().body["records"]] == ["news"]


def test_what_is_not_json_is_read_in_base64(cluster, http, topic):
    with PartitionWire(cluster.bootstrap, topic) as partition:
        partition.write(b"1", b'"\xff"')

    assert http.fetch(topic).problem == (40601, "The record at offset 1 is not JSON: ask for format=binary.")
    assert http.values(topic, "format=binary") == ["MQ==", "Iv8i"]


@pytest.mark.parametrize(
    ("path", "code", "message"),
    [
        ("/topics/{}-absent", 40401, "There is no topic"),
        ("/topics/%00%ff/partitions/0/records", 40401, "There is no topic"),
        ("/topics/{}/partitions/1/records", 40402, "no partition 1"),
        ("/topics/{}/partitions/one/records", 42201, "'partition' is a number"),
        ("/topics/{}/partitions/0/records?offset=5", 41601, "Offset 5 cannot be read: OFFSET_OUT_OF_RANGE"),
        ("/topics/{}/partitions/0/records?offset=-1", 42201, "'offset' is a number from 0"),
        ("/topics/{}/partitions/0/records?count=0", 42201, "'count' is a number from 1 to 10000"),
        ("/topics/{}/partitions/0/records?format=avro", 42201, "'format' is json or binary"),
        ("/consumers", 40400, "/openapi.json lists what there is"),
    ],
)
def test_a_bad_request_is_named(http, topic, path, code, message):
    told_code, told = http.get(path.format(topic)).problem

    assert (told_code, message in told) == (code, True), told


@pytest.mark.parametrize(
    "junk",
    [
        b"\0\0\0\x10junk\r\n\r\n",
        b"GET /topics HTTP/1.1\r\nHost: h\r\nX-Client-Id: \xff\xfe\r\n\r\n",
        b"POST /topics/t HTTP/1.1\r\nHost: h\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n{",
        b"POST /topics/t HTTP/1.1\r\nHost: h\r\nContent-Encoding: gzip\r\nContent-Length: 3\r\n\r\nabc",
    ],
)
def test_a_broken_request_disturbs_nobody(cluster, http, topic, junk):
    address = urlsplit(cluster.http)
    with socket.create_connection((address.hostname, address.port), timeout=30) as raw:
        raw.sendall(junk)
        raw.shutdown(socket.SHUT_WR)
        raw.recv(1000)

    assert topic in http.get("/topics").body
    assert "Traceback" not in cluster.log_text()


def test_the_openapi_description_is_valid_and_true(http, topic):
    described = http.get("/openapi.json").body
    validate(described)
    paths = described["paths"]
    operations = {(method.upper(), path) for path in paths for method in paths[path] if method != "parameters"}
    assert operations == {(method, path) for method, path, _ in ROUTES}

    for method, path, answer in [
        ("post", "/topics/{topic}", http.post(topic, [{"value": 1}])),
        ("get", "/topics", http.get("/topics")),
        ("get", "/topics/{topic}", http.get(f"/topics/{topic}")),
        ("get", "/topics/{topic}/partitions/{partition}/records", http.fetch(topic)),
    ]:
        content = paths[path][method]["responses"][str(answer.status)]["content"][answer.headers["Content-Type"]]
        jsonschema.validate(answer.body, content["schema"] | {"components": described["components"]})
