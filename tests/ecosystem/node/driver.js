// The KafkaJS end of `DrivenClient`: one JSON request a line on standard input, one reply a line on standard output.
const readline = require("node:readline");
const { CompressionCodecs, CompressionTypes, Kafka, Partitioners, logLevel } = require("kafkajs");
const adminMethods = require("./admin");

CompressionCodecs[CompressionTypes.Snappy] = require("kafkajs-snappy");
const CODECS = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP, snappy: CompressionTypes.Snappy };
const TIMING = { sessionTimeout: 6000, heartbeatInterval: 200, maxWaitTimeInMs: 50 };

const fromBase64 = (text) => (text === null ? null : Buffer.from(text, "base64"));
const toBase64 = (bytes) => (bytes === null ? null : bytes.toString("base64"));
// Its log would go to standard output.
const clientOf = (bootstrap) => new Kafka({ brokers: bootstrap.split(","), logLevel: logLevel.NOTHING });

async function using(connection, work) {
  await connection.connect();
  try {
    return await work(connection);
  } finally {
    await connection.disconnect();
  }
}

function producerOf(bootstrap, transactionalId) {
  const createPartitioner = Partitioners.DefaultPartitioner;
  return clientOf(bootstrap).producer({ idempotent: true, maxInFlightRequests: 1, transactionalId, createPartitioner });
}

async function produce({ bootstrap, topic, partition, records, codec }) {
  const messages = records.map((record) => {
    const headers = {};
    for (const { name, value } of record.headers) (headers[name] ??= []).push(fromBase64(value));
    const timestamp = record.timestampMs;
    return { partition, key: fromBase64(record.key), value: fromBase64(record.value), headers, timestamp };
  });
  await using(producerOf(bootstrap), (producer) => producer.send({ topic, messages, compression: CODECS[codec] }));
}

function transact({ bootstrap, topic, transactions }) {
  return using(producerOf(bootstrap, topic), async (producer) => {
    for (const { values, commits } of transactions) {
      const transaction = await producer.transaction();
      await transaction.send({ topic, messages: values.map((value) => ({ partition: 0, value: fromBase64(value) })) });
      await (commits ? transaction.commit() : transaction.abort());
    }
  });
}

// KafkaJS reads only in a group. This commits nothing.
function read({ bootstrap, topic, count, timeout_ms, isolation_level }, groupId) {
  const readUncommitted = isolation_level !== "read_committed";
  return using(clientOf(bootstrap).consumer({ groupId, readUncommitted, ...TIMING }), async (consumer) => {
    await consumer.subscribe({ topics: [topic], fromBeginning: true });
    const messages = [];
    return new Promise((resolve, reject) => {
      setTimeout(() => resolve(messages), timeout_ms).unref();
      const eachMessage = async ({ message }) => {
        if (messages.push(message) === count) resolve(messages);
      };
      consumer.run({ autoCommit: false, eachMessage }).catch(reject);
    });
  });
}

async function consume(request) {
  const messages = await read(request, `reader-of-${request.topic}`);
  const records = messages.map((message) => ({
    key: toBase64(message.key),
    value: toBase64(message.value),
    headers: Object.entries(message.headers).flatMap(([name, values]) =>
      [values].flat().map((value) => ({ name, value: toBase64(value) })),
    ),
    timestampMs: Number(message.timestamp),
  }));
  return { records };
}

async function relay(request) {
  const { bootstrap, topic, target, commits } = request;
  const messages = await read(request, topic);
  await using(producerOf(bootstrap, topic), async (producer) => {
    const transaction = await producer.transaction();
    await transaction.send({ topic: target, messages: messages.map(({ value }) => ({ value })) });
    const partitions = [{ partition: 0, offset: String(Number(messages.at(-1).offset) + 1) }];
    await transaction.sendOffsets({ consumerGroupId: topic, topics: [{ topic, partitions }] });
    await (commits ? transaction.commit() : transaction.abort());
  });
}

const producers = new Map();

async function open({ name, bootstrap, topic }) {
  const producer = producerOf(bootstrap);
  await producer.connect();
  producers.set(name, { producer, topic, sending: Promise.resolve(), errors: [] });
}

// KafkaJS keeps no order between calls of `send` that overlap.
function send({ name, values }) {
  const named = producers.get(name);
  const messages = values.map((value) => ({ partition: 0, value }));
  named.sending = named.sending
    .then(() => named.producer.send({ topic: named.topic, messages }))
    .catch((failure) => named.errors.push(failure.stack));
}

async function finish({ name }) {
  const { producer, sending, errors } = producers.get(name);
  await sending;
  await producer.disconnect();
  return { errors };
}

const members = new Map();

async function join({ name, topic, config }) {
  const consumer = clientOf(config["bootstrap.servers"]).consumer({ groupId: config["group.id"], ...TIMING });
  const member = { consumer, partitions: [], values: [] };
  members.set(name, member);
  consumer.on(consumer.events.REBALANCING, () => (member.partitions = []));
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => (member.partitions = payload.memberAssignment[topic] ?? []));
  consumer.on(consumer.events.CRASH, ({ payload: { error, restart } }) => {
    // KafkaJS looks for another coordinator only by starting over, which it does by itself.
    if (!restart || !error.stack.includes("KafkaJSConnection")) member.error = error.stack;
  });
  await consumer.connect();
  await consumer.subscribe({ topics: [topic], fromBeginning: true });
  await consumer.run({ eachMessage: async ({ message }) => void member.values.push(message.value.toString()) });
}

function state({ name }) {
  const { partitions, values, error } = members.get(name);
  return { partitions, values, error };
}

async function stop(request) {
  await members.get(request.name).consumer.disconnect();
  return state(request);
}

const methods = { produce, transact, consume, relay, open, send, finish, join, state, stop };
for (const [name, call] of Object.entries(adminMethods)) {
  methods[name] = (request) => using(clientOf(request.bootstrap).admin(), (admin) => call(admin, request));
}

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    try {
      console.log(JSON.stringify((await methods[request.method](request)) ?? {}));
    } catch (failure) {
      console.log(JSON.stringify({ error: `${failure.stack} ${JSON.stringify(failure)}` }));
    }
  }
  process.exit();
}

main();
