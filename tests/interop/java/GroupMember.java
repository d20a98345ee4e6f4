import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Reads a topic in a group on a thread of its own, and commits after each poll. */
final class GroupMember implements Runnable {
    static final Map<String, GroupMember> BY_NAME = new ConcurrentHashMap<>();

    private final KafkaConsumer<String, String> consumer;
    private final Thread thread = new Thread(this);
    private final ConcurrentLinkedQueue<String> values = new ConcurrentLinkedQueue<>();
    private volatile List<Integer> partitions = List.of();
    private volatile RuntimeException failure;
    private volatile boolean isStopping;

    GroupMember(Map<String, Object> config, String topic) {
        consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(topic));
        thread.start();
    }

    @Override
    public void run() {
        try (consumer) {
            while (!isStopping) {
                var polled = consumer.poll(Duration.ofMillis(100));
                partitions = consumer.assignment().stream().map(TopicPartition::partition).toList();
                polled.forEach(record -> values.add(record.value()));
                try {
                    if (!polled.isEmpty()) {
                        consumer.commitSync();
                    }
                } catch (CommitFailedException | RebalanceInProgressException rebalance) {
                    // Whoever gets the partitions reads those records again.
                }
            }
        } catch (RuntimeException exception) {
            failure = exception;
        }
    }

    Map<String, ?> state() {
        if (failure != null) {
            throw failure;
        }
        return Map.of("partitions", partitions, "values", List.copyOf(values));
    }

    Map<String, ?> stop() throws InterruptedException {
        isStopping = true;
        thread.join();
        return state();
    }
}
