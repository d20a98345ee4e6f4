"""Real idempotent producers that outlive a call. Each writes to partition 0 of one topic.

`send` returns without waiting for an answer. `finish` waits for them all, closes the client, and returns the errors
that the application was given.
"""

import asyncio
import subprocess
import threading
import uuid

import aiokafka
import confluent_kafka
import kafka

from benchmarks.testbed import kcat_path
from tests.interop.clients import TIMEOUT_S


class Confluent:
    def __init__(self, bootstrap, topic, **config):
        self._topic, self._errors = topic, []
        base = {"bootstrap.servers": bootstrap, "enable.idempotence": True, "log_level": 0}
        self._producer = confluent_kafka.Producer(base | {"on_delivery": self._note} | config)
        self._producer.list_topics(topic, TIMEOUT_S)  # Otherwise the first record may wait for a scan of topics.

    def send(self, values):
        for value in values:
            self._producer.produce(self._topic, value, partition=0)

    def flush(self):
        assert self._producer.flush(TIMEOUT_S) == 0
        return self._errors

    def finish(self):
        unsent, self._producer = self._producer.flush(TIMEOUT_S), None
        return self._errors + ["unanswered"] * unsent

    def _note(self, error, _):
        if error is not None:
            self._errors.append(str(error))


def _keywords(config):
    return {key.replace(".", "_"): value for key, value in config.items()} | {"enable_idempotence": True}


class KafkaPython:
    def __init__(self, bootstrap, topic, **config):
        self._topic, self._sends = topic, []
        self._producer = kafka.KafkaProducer(bootstrap_servers=bootstrap.split(","), **_keywords(config))

    def send(self, values):
        self._sends += [self._producer.send(self._topic, value.encode(), partition=0) for value in values]

    def finish(self):
        self._producer.close(timeout=TIMEOUT_S)
        return [repr(each.exception) for each in self._sends if not each.succeeded()]


class AioKafka:
    def __init__(self, bootstrap, topic, **config):
        self._topic, self._sends, self._loop = topic, [], asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start(bootstrap, config))

    def send(self, values):
        for value in values:
            self._sends.append(self._run(self._producer.send(self._topic, value.encode(), partition=0)))

    def finish(self):
        self._run(self._producer.stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        return [repr(each.exception()) for each in self._sends if each.exception()]

    async def _start(self, bootstrap, config):
        self._producer = aiokafka.AIOKafkaProducer(bootstrap_servers=bootstrap, **_keywords(config))
        await self._producer.start()

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(TIMEOUT_S)


class Kcat:
    _PADDING = "\n" * 2048  # kcat reads its input in whole blocks, and skips empty lines.

    def __init__(self, bootstrap, topic):
        # Without -E it exits as soon as it has no connection.
        options = ["-P", "-E", "-b", bootstrap, "-t", topic, "-p", "0", "-X", "enable.idempotence=true"]
        self._process = subprocess.Popen(
            [kcat_path(), *options], stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    def send(self, values):
        print(*values, self._PADDING, sep="\n", file=self._process.stdin, flush=True)

    def finish(self):
        try:
            _, complaints = self._process.communicate(timeout=TIMEOUT_S)
        finally:
            self._process.kill()
        return [complaints] if self._process.returncode else []


class Driven:
    """In the process of a `DrivenClient`. Only librdkafka and Java take `config`."""

    def __init__(self, program, bootstrap, topic, **config):
        self._program, self._name = program, uuid.uuid4().hex
        texts = {key: str(value) for key, value in config.items()}
        program.call("open", name=self._name, bootstrap=bootstrap, topic=topic, config=texts)

    def send(self, values):
        self._program.call("send", name=self._name, values=list(values))

    def finish(self):
        return self._program.call("finish", name=self._name)["errors"]
