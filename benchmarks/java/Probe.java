import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.LongAccumulator;

/** Writes steadily to every partition in the background, and notes the longest wait for an acknowledgement. */
final class Probe {
    private final LongAccumulator longestWaitNs = new LongAccumulator(Math::max, 0);
    private final Future<?> sending;
    private volatile boolean ending;

    /** Returns once every partition has taken a record. */
    Probe(Round round, ExecutorService threads) throws Exception {
        byte[] value = new byte[round.valueBytes()];
        var producer = new CheckedProducer(round);
        for (int partition = 0; partition < round.partitions(); partition++) {
            producer.send(partition, value);
        }
        producer.awaitAcknowledgements();
        sending = threads.submit(() -> {
            try (producer) {
                for (int index = 0; !ending; index++) {
                    long sentAt = System.nanoTime();
                    Runnable onDone = () -> longestWaitNs.accumulate(System.nanoTime() - sentAt);
                    producer.send(index % round.partitions(), value, onDone);
                    Thread.sleep(1000 / round.recordsPerSecond());
                }
                producer.awaitAcknowledgements();
            }
            return null;
        });
    }

    /** Fails if any send did. */
    Map<String, ?> end() throws Exception {
        ending = true;
        sending.get();
        return Map.of("longest_wait_ns", longestWaitNs.get());
    }
}
