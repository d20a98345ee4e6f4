"""Calls a gateway over HTTP, on one connection."""

import http.client
import json
from dataclasses import dataclass
from urllib.parse import urlsplit

JSON = "application/vnd.kafka.json.v2+json"
BINARY = "application/vnd.kafka.binary.v2+json"
LINES = "application/jsonl"


@dataclass
class Answer:
    status: int
    headers: object
    body: object

    @property
    def problem(self):
        assert self.body["error_code"] // 100 == self.status
        return self.body["error_code"], self.body["message"]

    @property
    def places(self):
        assert self.status == 200, self.body
        return [(each["partition"], each["offset"]) for each in self.body["offsets"]]


class Http:
    def __init__(self, url, tls=None, **headers):
        address = urlsplit(url).netloc
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.connection = (
            http.client.HTTPSConnection(address, timeout=30, context=tls)
            if tls
            else http.client.HTTPConnection(address, timeout=30)
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.connection.close()

    def send(self, method, path, body=None, headers=None):
        self.connection.request(method, path, body, self.headers | (headers or {}))

    def receive(self):
        response = self.connection.getresponse()
        return Answer(response.status, response.headers, json.loads(response.read()))

    def get(self, path):
        self.send("GET", path)
        return self.receive()

    def post(self, topic, body, content_type=JSON, **headers):
        """`body` is bytes, or the list of records."""
        content = body if isinstance(body, bytes) else json.dumps({"records": body}).encode()
        self.send("POST", f"/topics/{topic}", content, {"Content-Type": content_type} | headers)
        return self.receive()

    def fetch(self, topic, query="", partition=0):
        return self.get(f"/topics/{topic}/partitions/{partition}/records?{query}")

    def values(self, topic, query="", partition=0):
        return [each["value"] for each in self.fetch(topic, query, partition).body["records"]]
