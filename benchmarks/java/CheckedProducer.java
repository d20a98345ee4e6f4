import java.time.Duration;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** A producer for one thread, which fails the round unless every send is acknowledged. */
final class CheckedProducer implements AutoCloseable {
    private final String topic;
    private final KafkaProducer<byte[], byte[]> producer;
    private final Callback callback = this::completed;
    private final AtomicLong acknowledged = new AtomicLong();
    private volatile Exception failure;
    private long sent;

    CheckedProducer(Round round) {
        var config = round.clientConfig();
        config.put("acks", "all");
        config.put("enable.idempotence", "true");
        config.putAll(round.producerConfig());
        topic = round.topic();
        producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
    }

    /** Fetches the topic's metadata, so that the first send does not wait for it. */
    void connect() {
        producer.partitionsFor(topic);
    }

    /** With a null partition, the client's partitioner chooses. */
    Future<RecordMetadata> send(Integer partition, byte[] value) throws Exception {
        return submit(partition, null, value, callback);
    }

    void send(Integer partition, byte[] value, Runnable onDone) throws Exception {
        submit(partition, null, value, (metadata, exception) -> {
            onDone.run();
            completed(metadata, exception);
        });
    }

    void put(byte[] key, byte[] value) throws Exception {
        submit(null, key, value, callback);
    }

    private Future<RecordMetadata> submit(Integer partition, byte[] key, byte[] value, Callback callback)
            throws Exception {
        if (failure != null) {
            throw failure;
        }
        sent++;
        return producer.send(new ProducerRecord<>(topic, partition, key, value), callback);
    }

    void awaitAcknowledgements() throws Exception {
        producer.flush();
        if (failure != null) {
            throw failure;
        }
        if (acknowledged.get() != sent) {
            throw new IllegalStateException(acknowledged + " of " + sent + " sends were acknowledged");
        }
    }

    /** A request that timed out, or lost its leader or its connection, shows only here. */
    double retries() {
        return producer.metrics().entrySet().stream()
                .filter(each -> each.getKey().name().equals("record-retry-total"))
                .mapToDouble(each -> (double) each.getValue().metricValue())
                .max()
                .orElseThrow();
    }

    @Override
    public void close() {
        producer.close(Duration.ofSeconds(1));
    }

    private void completed(RecordMetadata metadata, Exception exception) {
        if (exception == null) {
            acknowledged.incrementAndGet();
        } else if (failure == null) {
            failure = exception;
        }
    }
}
