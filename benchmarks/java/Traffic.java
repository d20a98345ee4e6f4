import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.message.ApiVersionsRequestData;
import org.apache.kafka.common.message.CreateTopicsRequestData;
import org.apache.kafka.common.message.CreateTopicsRequestData.CreatableTopic;
import org.apache.kafka.common.message.CreateTopicsResponseData;
import org.apache.kafka.common.protocol.Errors;

/** Tenants' load that goes on until it is ended. `Kind`, in quotas/traffic.py, describes it. */
public final class Traffic {
    private interface Kind {
        void run(Round round, String address, AtomicLong done) throws Exception;
    }

    private static final Map<String, Kind> KINDS = Map.of(
            "writes", Traffic::write, "reads", Traffic::read, "requests", Traffic::ask, "logins", Traffic::logIn);
    private static final ExecutorService THREADS = Executors.newCachedThreadPool();
    private static final List<Future<?>> RUNNING = new ArrayList<>();
    private static final Map<String, AtomicLong> DONE = new HashMap<>();
    private static final List<Connection> IDLE = new ArrayList<>();
    private static volatile boolean ending;

    private Traffic() {}

    public static void main(String[] arguments) throws IOException {
        JsonLines.serve(Map.of(
                "begin", request -> begin(KINDS.get(request.required("kind").asText()), Round.of(request)),
                "count", request -> Map.of("at_ns", System.nanoTime(), "done", DONE),
                "end", request -> end(),
                "settle", request -> settle(Round.of(request))));
    }

    private static Map<String, ?> begin(Kind kind, Round round) {
        var done = DONE.computeIfAbsent(round.user(), user -> new AtomicLong());
        String[] addresses = round.bootstrap().split(",");
        for (int index = 0; index < round.producers(); index++) {
            String address = addresses[index % addresses.length];
            RUNNING.add(THREADS.submit(() -> {
                kind.run(round, address, done);
                return null;
            }));
        }
        return Map.of();
    }

    /** Fails if any client did. */
    private static Map<String, ?> end() throws Exception {
        ending = true;
        for (var each : RUNNING) {
            each.get();
        }
        RUNNING.clear();
        DONE.clear();
        ending = false;
        return Map.of();
    }

    /** Logs in, creates the topic and stays connected. */
    private static Map<String, ?> settle(Round round) throws IOException {
        var connection = new Connection(round.bootstrap());
        IDLE.add(connection);
        connection.logIn(round.user());
        var request = new CreateTopicsRequestData().setTimeoutMs(30_000);
        request.topics().add(new CreatableTopic().setName(round.topic()).setNumPartitions(1).setReplicationFactor((short) -1));
        CreateTopicsResponseData response = connection.call(request, 5);
        response.topics().forEach(topic -> Errors.forCode(topic.errorCode()).maybeThrow());
        return Map.of();
    }

    private static void write(Round round, String address, AtomicLong done) throws Exception {
        byte[][] values = round.randomValues();
        try (var producer = new CheckedProducer(round)) {
            long start = System.nanoTime();
            for (int index = 0; !ending; index++) {
                Load.awaitTurn(round, start, index);
                producer.send(null, values[index % values.length], done::incrementAndGet);
            }
            producer.awaitAcknowledgements();
            if (producer.retries() > 0) {
                throw new IllegalStateException(producer.retries() + " records were sent again");
            }
        }
    }

    private static void read(Round round, String address, AtomicLong done) throws Exception {
        try (var consumer = new CheckedConsumer(round)) {
            consumer.connect();
            while (!ending) {
                consumer.read(1, value -> done.incrementAndGet());
            }
        }
    }

    private static void ask(Round round, String address, AtomicLong done) throws IOException {
        try (var connection = new Connection(address)) {
            connection.logIn(round.user());
            for (; !ending; done.incrementAndGet()) {
                connection.call(new ApiVersionsRequestData(), 2);
            }
        }
    }

    private static void logIn(Round round, String address, AtomicLong done) throws IOException {
        for (; !ending; done.incrementAndGet()) {
            try (var connection = new Connection(address)) {
                connection.logIn(round.user());
            }
        }
    }
}
