import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** The only member of a group commits steadily in the background, and notes the longest wait between two commits. */
final class CommitProbe {
    private static final Duration INTERVAL = Duration.ofMillis(10);
    private static final Duration PATIENCE = Duration.ofSeconds(60);

    private final Future<Long> committing;
    private volatile long commits;
    private volatile boolean ending;

    CommitProbe(Round round, ExecutorService threads) {
        committing = threads.submit(() -> {
            Map<String, Object> config =
                    Map.of("bootstrap.servers", round.bootstrap(), "group.id", round.topic(), "enable.auto.commit", false);
            try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
                consumer.subscribe(List.of(round.topic()));
                while (consumer.assignment().isEmpty() && !ending) {
                    consumer.poll(INTERVAL);
                }
                consumer.assignment().forEach(consumer::position); // Or it would start from the offsets made up below.
                return commitUntilEnd(round, consumer);
            }
        });
    }

    /** Returns once a commit that begins after this call has succeeded. */
    Map<String, ?> awaitCommit() throws Exception {
        long goal = commits + 2;
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        while (commits < goal) {
            if (committing.isDone()) {
                committing.get();
            }
            if (System.nanoTime() - deadline > 0) {
                throw new IllegalStateException("no commit succeeded in " + PATIENCE.toSeconds() + " s");
            }
            Thread.sleep(INTERVAL.toMillis());
        }
        return Map.of();
    }

    /** Fails if a commit failed or was lost, or if the group rebalanced. */
    Map<String, ?> end() throws Exception {
        ending = true;
        return Map.of("longest_wait_ns", committing.get());
    }

    private long commitUntilEnd(Round round, KafkaConsumer<byte[], byte[]> consumer) {
        var membership = consumer.groupMetadata();
        var acknowledged = new HashMap<TopicPartition, OffsetAndMetadata>();
        long longestWaitNs = 0;
        long committedAt = System.nanoTime();
        while (!ending) {
            // The partitions take turns, so the commit after a lost one does not cover it up.
            var partition = new TopicPartition(round.topic(), (int) (commits % round.partitions()));
            var offset = new OffsetAndMetadata(commits);
            consumer.commitSync(Map.of(partition, offset));
            long now = System.nanoTime();
            longestWaitNs = commits == 0 ? 0 : Math.max(longestWaitNs, now - committedAt);
            committedAt = now;
            acknowledged.put(partition, offset);

            var stored = consumer.committed(acknowledged.keySet());
            if (!stored.equals(acknowledged)) {
                throw new IllegalStateException("committed " + acknowledged + " and found " + stored);
            }
            consumer.poll(INTERVAL);
            if (!consumer.groupMetadata().equals(membership)) {
                throw new IllegalStateException(membership + " became " + consumer.groupMetadata());
            }
            commits++;
        }
        return longestWaitNs;
    }
}
