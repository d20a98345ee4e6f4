import java.time.Duration;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A consumer with default settings and no group, which fails the round if a record is skipped, repeated or cut. */
final class CheckedConsumer implements AutoCloseable {
    private static final Duration PATIENCE = Duration.ofSeconds(60);

    private final Round round;
    private final KafkaConsumer<byte[], byte[]> consumer;
    private final long[] nextOffsets;

    CheckedConsumer(Round round) {
        this.round = round;
        consumer = new KafkaConsumer<>(round.clientConfig(), new ByteArrayDeserializer(), new ByteArrayDeserializer());
        nextOffsets = new long[round.partitions()];
    }

    /** Takes every partition from its start, and fetches nothing yet. */
    void connect() {
        var partitions = IntStream.range(0, round.partitions())
                .mapToObj(partition -> new TopicPartition(round.topic(), partition))
                .toList();
        consumer.assign(partitions);
        consumer.seekToBeginning(partitions);
        partitions.forEach(consumer::position);
    }

    /** Returns once `records` more values have been passed to `receiver`. */
    void read(int records, Consumer<byte[]> receiver) throws TimeoutException {
        int received = 0;
        while (received < records) {
            var polled = consumer.poll(PATIENCE);
            if (polled.isEmpty()) {
                throw new TimeoutException("only " + received + " of " + records + " records arrived");
            }
            for (var record : polled) {
                long expectedOffset = nextOffsets[record.partition()]++;
                if (record.offset() != expectedOffset || record.value().length != round.valueBytes()) {
                    throw new IllegalStateException("expected offset " + expectedOffset + " and got " + record);
                }
                receiver.accept(record.value());
                received++;
            }
        }
    }

    @Override
    public void close() {
        consumer.close();
    }
}
