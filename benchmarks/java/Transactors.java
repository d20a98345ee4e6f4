import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The transactional producers of one round. Each keeps to three partitions. A commit fails if a send did. */
final class Transactors {
    private static final int PARTITIONS_EACH = 3;

    private final Round round;
    private final int recordsPerTransaction;
    private final ExecutorService threads;
    private final byte[][] values;
    private final List<KafkaProducer<byte[], byte[]>> producers = new ArrayList<>();

    Transactors(Round round, int recordsPerTransaction, ExecutorService threads) {
        this.round = round;
        this.recordsPerTransaction = recordsPerTransaction;
        this.threads = threads;
        values = round.randomValues();
    }

    /** Each producer gets its id and commits once, which opens its connections. */
    Map<String, ?> connect() throws Exception {
        while (producers.size() < round.producers()) {
            var config = new HashMap<String, Object>(round.producerConfig());
            config.put("bootstrap.servers", round.bootstrap());
            config.put("transactional.id", round.topic() + "-" + producers.size());
            producers.add(new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer()));
        }
        onEveryProducer(index -> {
            producers.get(index).initTransactions();
            commit(index, 0);
        });
        return Map.of();
    }

    /** The producers draw on one count, so all of them are busy until the end. */
    Map<String, ?> run() throws Exception {
        int transactions = round.records() / recordsPerTransaction;
        var begun = new AtomicInteger();
        long start = System.nanoTime();
        onEveryProducer(index -> {
            for (int number = begun.getAndIncrement(); number < transactions; number = begun.getAndIncrement()) {
                commit(index, number);
            }
        });
        return Map.of("elapsed_ns", System.nanoTime() - start);
    }

    Map<String, ?> close() {
        producers.forEach(producer -> producer.close(Duration.ofSeconds(1)));
        return Map.of();
    }

    private void commit(int index, int number) {
        var producer = producers.get(index);
        producer.beginTransaction();
        for (int record = 0; record < recordsPerTransaction; record++) {
            int partition = (index * PARTITIONS_EACH + record % PARTITIONS_EACH) % round.partitions();
            byte[] value = values[(number * recordsPerTransaction + record) % values.length];
            producer.send(new ProducerRecord<>(round.topic(), partition, null, value));
        }
        producer.commitTransaction();
    }

    private void onEveryProducer(IntConsumer work) throws Exception {
        var tasks = new ArrayList<Callable<Void>>();
        while (tasks.size() < producers.size()) {
            int index = tasks.size();
            tasks.add(() -> {
                work.accept(index);
                return null;
            });
        }
        for (var outcome : threads.invokeAll(tasks)) {
            outcome.get();
        }
    }
}
