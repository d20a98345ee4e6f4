import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.clients.producer.ProducerInterceptor;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Marks every record as sampled, which is the most that a client can ask for. */
public final class Traced implements ProducerInterceptor<byte[], byte[]> {
    private static final byte[] PARENT =
            "00-5f0c1d2e3a4b5c6d7e8f901a2b3c4d5e-1a2b3c4d5e6f7081-01".getBytes(StandardCharsets.US_ASCII);

    @Override
    public ProducerRecord<byte[], byte[]> onSend(ProducerRecord<byte[], byte[]> record) {
        record.headers().add("traceparent", PARENT);
        return record;
    }

    @Override
    public void configure(Map<String, ?> config) {}

    @Override
    public void close() {}
}
