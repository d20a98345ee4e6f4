import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.LongStream;

/** The Java client's patterns of load. Each method runs one round; `Pattern`, in workloads.py, describes them. */
public final class Load {
    private static final ExecutorService THREADS = Executors.newCachedThreadPool();
    private static Probe probe;
    private static CommitProbe commitProbe;
    private static Transactors transactors;

    private Load() {}

    public static void main(String[] arguments) throws IOException {
        JsonLines.serve(Map.ofEntries(
                method("stream", request -> stream(Round.of(request), false)),
                method("spread", request -> stream(Round.of(request), true)),
                method("lockstep", request -> lockstep(Round.of(request))),
                method("backlog", request -> backlog(Round.of(request))),
                method("paced", request -> paced(Round.of(request))),
                method("acknowledged", request -> acknowledged(Round.of(request))),
                method("fill", request -> fill(Round.of(request), request.required("keys").asInt())),
                method("connect_transactors",
                        request -> connectTransactors(Round.of(request), request.required("size").asInt())),
                method("transactional", request -> transactors.run()),
                method("close_transactors", request -> transactors.close()),
                method("begin_probe", request -> beginProbe(Round.of(request))),
                method("end_probe", request -> probe.end()),
                method("begin_commit_probe", request -> beginCommitProbe(Round.of(request))),
                method("await_commit", request -> commitProbe.awaitCommit()),
                method("end_commit_probe", request -> commitProbe.end())));
    }

    private static Map.Entry<String, JsonLines.Method> method(String name, JsonLines.Method method) {
        return Map.entry(name, method);
    }

    private static Map<String, ?> connectTransactors(Round round, int recordsPerTransaction) throws Exception {
        transactors = new Transactors(round, recordsPerTransaction, THREADS);
        return transactors.connect();
    }

    private static Map<String, ?> beginCommitProbe(Round round) throws Exception {
        commitProbe = new CommitProbe(round, THREADS);
        return commitProbe.awaitCommit();
    }

    private static Map<String, ?> beginProbe(Round round) throws Exception {
        probe = new Probe(round, THREADS);
        return Map.of();
    }

    private static Map<String, ?> stream(Round round, boolean spreads) throws Exception {
        byte[][] values = round.randomValues();
        try (var producer = new CheckedProducer(round)) {
            producer.connect();
            long start = System.nanoTime();
            for (int index = 0; index < round.records(); index++) {
                producer.send(spreads ? index % round.partitions() : null, values[index % values.length]);
            }
            producer.awaitAcknowledgements();
            return Map.of("elapsed_ns", System.nanoTime() - start);
        }
    }

    /** Writes every key once, and then keys at random. */
    private static Map<String, ?> fill(Round round, int keys) throws Exception {
        byte[][] values = round.randomValues();
        try (var producer = new CheckedProducer(round)) {
            for (int index = 0; index < round.records(); index++) {
                int key = index < keys ? index : ThreadLocalRandom.current().nextInt(keys);
                producer.put(("key-" + key).getBytes(StandardCharsets.UTF_8), values[index % values.length]);
            }
            producer.awaitAcknowledgements();
            return Map.of();
        }
    }

    private static Map<String, ?> lockstep(Round round) throws Exception {
        byte[][] values = round.randomValues();
        var producers = new ArrayList<CheckedProducer>();
        try {
            var senders = new ArrayList<Callable<Void>>();
            while (producers.size() < round.producers()) {
                int first = producers.size();
                var producer = new CheckedProducer(round);
                producers.add(producer);
                producer.connect();
                senders.add(() -> {
                    for (int index = first; index < round.records(); index += round.producers()) {
                        producer.send(null, values[index % values.length]).get();
                    }
                    producer.awaitAcknowledgements();
                    return null;
                });
            }
            long start = System.nanoTime();
            for (var outcome : THREADS.invokeAll(senders)) {
                outcome.get();
            }
            return Map.of("elapsed_ns", System.nanoTime() - start);
        } finally {
            producers.forEach(CheckedProducer::close);
        }
    }

    private static Map<String, ?> backlog(Round round) throws Exception {
        try (var consumer = new CheckedConsumer(round)) {
            consumer.connect();
            long start = System.nanoTime();
            consumer.read(round.records(), value -> {});
            return Map.of("elapsed_ns", System.nanoTime() - start);
        }
    }

    /** A record is timed from when it was due, not from when it was sent, so a stall counts for all that it delays. */
    private static Map<String, ?> paced(Round round) throws Exception {
        byte[][] values = round.randomValues();
        try (var producer = new CheckedProducer(round); var consumer = new CheckedConsumer(round)) {
            greetPartitions(round, producer, values[0]);
            consumer.connect();
            consumer.read(round.partitions(), value -> {});

            int timed = round.records() - round.partitions();
            var latencies = LongStream.builder();
            long start = System.nanoTime();
            var sending = THREADS.submit(() -> {
                for (int index = 0; index < timed; index++) {
                    long due = awaitTurn(round, start, index);
                    // The producer has copied a value by the time that `send` returns, so it may be stamped again.
                    producer.send(null, ByteBuffer.wrap(values[index % values.length]).putLong(due).array());
                }
                producer.awaitAcknowledgements();
                return null;
            });
            try {
                consumer.read(timed, value -> latencies.add(System.nanoTime() - ByteBuffer.wrap(value).getLong()));
            } finally {
                sending.get(); // If both failed, the producer's failure is the cause.
            }
            return Map.of("elapsed_ns", System.nanoTime() - start, "latencies_ns", latencies.build().toArray());
        }
    }

    private static Map<String, ?> acknowledged(Round round) throws Exception {
        byte[][] values = round.randomValues();
        try (var producer = new CheckedProducer(round)) {
            greetPartitions(round, producer, values[0]);
            long[] latencies = new long[round.records() - round.partitions()];
            long start = System.nanoTime();
            for (int index = 0; index < latencies.length; index++) {
                int slot = index;
                long due = awaitTurn(round, start, index);
                producer.send(null, values[index % values.length], () -> latencies[slot] = System.nanoTime() - due);
            }
            producer.awaitAcknowledgements();
            long elapsed = System.nanoTime() - start;
            return Map.of("elapsed_ns", elapsed, "latencies_ns", latencies, "retries", producer.retries());
        }
    }

    /** The first record of each partition opens the clients' connections, and is not timed. */
    private static void greetPartitions(Round round, CheckedProducer producer, byte[] value) throws Exception {
        for (int partition = 0; partition < round.partitions(); partition++) {
            producer.send(partition, value);
        }
        producer.awaitAcknowledgements();
    }

    /** Returns when the record was due. */
    static long awaitTurn(Round round, long start, int index) {
        long due = start + TimeUnit.SECONDS.toNanos(index + 1) / round.recordsPerSecond();
        while (System.nanoTime() - due < 0) {
            LockSupport.parkNanos(due - System.nanoTime());
        }
        return due;
    }
}
