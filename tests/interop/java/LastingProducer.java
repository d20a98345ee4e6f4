import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java end of `Driven`, in producers.py. */
final class LastingProducer {
    private static final Map<String, LastingProducer> BY_NAME = new HashMap<>();

    private final KafkaProducer<String, String> producer;
    private final String topic;
    private final ConcurrentLinkedQueue<String> errors = new ConcurrentLinkedQueue<>();

    private LastingProducer(JsonNode request) {
        var config = ClientDriver.configOf(request);
        config.put("bootstrap.servers", request.required("bootstrap").asText());
        producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
        topic = request.required("topic").asText();
    }

    static Map<String, ?> open(JsonNode request) {
        BY_NAME.put(request.required("name").asText(), new LastingProducer(request));
        return Map.of();
    }

    static Map<String, ?> send(JsonNode request) {
        var named = BY_NAME.get(request.required("name").asText());
        for (var value : request.required("values")) {
            named.producer.send(new ProducerRecord<>(named.topic, 0, null, value.asText()), (stored, failure) -> {
                if (failure != null) {
                    named.errors.add(failure.toString());
                }
            });
        }
        return Map.of();
    }

    static Map<String, ?> finish(JsonNode request) {
        var named = BY_NAME.remove(request.required("name").asText());
        named.producer.close(Duration.ofSeconds(30));
        return Map.of("errors", List.copyOf(named.errors));
    }
}
