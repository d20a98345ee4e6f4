import java.io.IOException;
import java.io.PrintStream;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** A worker of the pipeline on the Java client, which speaks transaction version 2. `workers.py` runs it. */
public final class Worker implements AutoCloseable {
    private record Options(
            String bootstrap,
            String source,
            String target,
            String group,
            String name,
            int sessionMs,
            int transactionMs,
            int dwellMs,
            double abortShare) {}

    private static final PrintStream JOURNAL = System.out;

    private final Options options;
    private final KafkaConsumer<String, String> consumer;
    private final KafkaProducer<String, String> producer;

    private Worker(Options options) {
        this.options = options;
        Map<String, Object> member = Map.of(
                "group.id", options.group(),
                "group.protocol", "classic",
                "isolation.level", "read_committed",
                "enable.auto.commit", false,
                "auto.offset.reset", "earliest",
                "session.timeout.ms", options.sessionMs(),
                "heartbeat.interval.ms", 300,
                "max.poll.interval.ms", 5 * options.sessionMs(),
                "request.timeout.ms", 6 * options.sessionMs());
        Map<String, Object> transactional = Map.of(
                "transactional.id", options.name(),
                "transaction.timeout.ms", options.transactionMs(),
                "request.timeout.ms", options.transactionMs());
        consumer = new KafkaConsumer<>(connecting(member), new StringDeserializer(), new StringDeserializer());
        producer = new KafkaProducer<>(connecting(transactional), new StringSerializer(), new StringSerializer());
    }

    public static void main(String[] words) throws InterruptedException {
        System.setOut(System.err); // The clients log to standard output.
        var options = new Options(
                words[0], words[1], words[2], words[3], words[4], Integer.parseInt(words[5]),
                Integer.parseInt(words[6]), Integer.parseInt(words[7]), Double.parseDouble(words[8]));
        var watcher = new Thread(Worker::exitWithParent);
        watcher.setDaemon(true);
        watcher.start();
        while (true) {
            try (var worker = new Worker(options)) {
                worker.work();
            } catch (KafkaException failure) { // A timeout fences the producer. New clients are as good as a new process.
                noteError(failure);
                Thread.sleep(100);
            }
        }
    }

    /** A client that last saw every broker at a gateway that is now dead would wait minutes to bootstrap again. */
    private Map<String, Object> connecting(Map<String, Object> own) {
        var config = new HashMap<>(own);
        config.put("bootstrap.servers", options.bootstrap());
        config.put("metadata.recovery.rebootstrap.trigger.ms", 2 * options.sessionMs());
        return config;
    }

    private void work() throws InterruptedException {
        retry(producer::initTransactions);
        consumer.subscribe(List.of(options.source()));
        while (true) {
            var batch = consumer.poll(Duration.ofMillis(200));
            if (!batch.isEmpty()) {
                transact(batch);
            }
        }
    }

    private void transact(ConsumerRecords<String, String> batch) throws InterruptedException {
        var random = ThreadLocalRandom.current();
        String transaction = UUID.randomUUID().toString().substring(24);
        boolean isDoomed = random.nextDouble() < options.abortShare();
        producer.beginTransaction();
        note(isDoomed ? "doomed" : "began", transaction);
        try {
            for (var each : batch) {
                String value = each.value() + " " + transaction + " " + batch.count();
                producer.send(new ProducerRecord<>(options.target(), each.partition(), null, value));
            }
            producer.flush();
            Thread.sleep(random.nextInt(options.dwellMs()));
            retry(() -> producer.sendOffsetsToTransaction(batch.nextOffsets(), consumer.groupMetadata()));
            Thread.sleep(random.nextInt(options.dwellMs()));
            if (!isDoomed) {
                retry(producer::commitTransaction);
                note("committed", transaction);
                return;
            }
        } catch (KafkaException failure) { // If it is fatal, the abort fails too.
            noteError(failure);
        }
        retry(producer::abortTransaction);
        note("aborted", transaction);
        rewind();
    }

    private void rewind() {
        consumer.committed(consumer.assignment())
                .forEach((partition, committed) -> consumer.seek(partition, committed == null ? 0 : committed.offset()));
    }

    @Override
    public void close() {
        producer.close(Duration.ZERO);
        consumer.close(CloseOptions.timeout(Duration.ofSeconds(1)));
    }

    /** After a timeout the outcome is open, and the client allows nothing but the same call again. */
    private static void retry(Runnable call) {
        for (int attempt = 1; ; attempt++) {
            try {
                call.run();
                return;
            } catch (TimeoutException timeout) {
                if (attempt == 3) { // A send that expired is reported in the same way, and for ever.
                    throw timeout;
                }
            }
        }
    }

    private static void noteError(Throwable failure) {
        failure.printStackTrace();
        while (failure.getCause() != null) {
            failure = failure.getCause();
        }
        note("error", failure.getClass().getSimpleName());
    }

    private static void note(String event, String subject) {
        JOURNAL.print(event + " " + subject + "\n");
        JOURNAL.flush();
    }

    private static void exitWithParent() {
        try {
            System.in.readAllBytes();
        } catch (IOException gone) {
            // That says the same.
        }
        Runtime.getRuntime().halt(0);
    }
}
