import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The Java end of `JavaClient`, in clients.py. Jackson carries byte arrays as Base64. */
public final class ClientDriver {
    public record Header(String name, byte[] value) {}

    public record Entry(byte[] key, byte[] value, List<Header> headers, Long timestampMs) {}

    public record Transaction(List<byte[]> values, boolean commits) {}

    private ClientDriver() {}

    public static void main(String[] arguments) throws IOException {
        JsonLines.serve(Map.of(
                "produce", ClientDriver::produce,
                "transact", ClientDriver::transact,
                "consume", ClientDriver::consume,
                "open", LastingProducer::open,
                "send", LastingProducer::send,
                "finish", LastingProducer::finish,
                "tool", Tools::run,
                "join", ClientDriver::join,
                "state", request -> GroupMember.BY_NAME.get(request.required("name").asText()).state(),
                "stop", request -> GroupMember.BY_NAME.remove(request.required("name").asText()).stop()));
    }

    static Map<String, Object> configOf(JsonNode request) {
        var config = new HashMap<String, Object>();
        request.required("config").properties().forEach(each -> config.put(each.getKey(), each.getValue().asText()));
        return config;
    }

    private static Map<String, ?> join(JsonNode request) {
        var member = new GroupMember(configOf(request), request.required("topic").asText());
        GroupMember.BY_NAME.put(request.required("name").asText(), member);
        return Map.of();
    }

    private static Map<String, ?> produce(JsonNode request) throws Exception {
        var target = partitionOf(request);
        int timeoutMs = request.required("timeout_ms").asInt();
        Map<String, Object> config = Map.of(
                "bootstrap.servers", request.required("bootstrap").asText(),
                "compression.type", request.required("codec").asText(),
                "max.block.ms", timeoutMs,
                "request.timeout.ms", timeoutMs / 2,
                "delivery.timeout.ms", timeoutMs);
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            var sends = new ArrayList<Future<RecordMetadata>>();
            for (var entry : JsonLines.JSON.treeToValue(request.required("records"), Entry[].class)) {
                var headers = new RecordHeaders();
                entry.headers().forEach(header -> headers.add(header.name(), header.value()));
                sends.add(producer.send(new ProducerRecord<>(
                        target.topic(), target.partition(), entry.timestampMs(), entry.key(), entry.value(), headers)));
            }
            for (var send : sends) {
                send.get();
            }
            return Map.of();
        }
    }

    private static Map<String, ?> transact(JsonNode request) throws Exception {
        var target = partitionOf(request);
        Map<String, Object> config = Map.of(
                "bootstrap.servers", request.required("bootstrap").asText(),
                "transactional.id", target.topic(),
                "max.block.ms", request.required("timeout_ms").asInt());
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            producer.initTransactions();
            for (var transaction : JsonLines.JSON.treeToValue(request.required("transactions"), Transaction[].class)) {
                producer.beginTransaction();
                for (var value : transaction.values()) {
                    producer.send(new ProducerRecord<>(target.topic(), target.partition(), null, value)).get();
                }
                if (transaction.commits()) {
                    producer.commitTransaction();
                } else {
                    producer.abortTransaction();
                }
            }
            return Map.of();
        }
    }

    private static Map<String, ?> consume(JsonNode request) {
        var partitions = List.of(partitionOf(request));
        var timeout = Duration.ofMillis(request.required("timeout_ms").asInt());
        Map<String, Object> config = Map.of(
                "bootstrap.servers", request.required("bootstrap").asText(),
                "isolation.level", request.required("isolation_level").asText(),
                "fetch.max.wait.ms", request.required("fetch_wait_ms").asInt());
        try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var entries = new ArrayList<Entry>();
            while (entries.size() < request.required("count").asInt()) {
                var polled = consumer.poll(timeout);
                // A poll that only skips markers or aborted records returns early, with a new position.
                if (polled.isEmpty() && polled.nextOffsets().isEmpty()) {
                    break;
                }
                for (var record : polled) {
                    var headers = Arrays.stream(record.headers().toArray())
                            .map(header -> new Header(header.key(), header.value()))
                            .toList();
                    entries.add(new Entry(record.key(), record.value(), headers, record.timestamp()));
                }
            }
            return Map.of("records", entries);
        }
    }

    private static TopicPartition partitionOf(JsonNode request) {
        return new TopicPartition(request.required("topic").asText(), request.required("partition").asInt());
    }
}
