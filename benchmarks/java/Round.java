import com.fasterxml.jackson.databind.JsonNode;
import java.util.HashMap;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.kafka.common.security.plain.PlainLoginModule;

/** What one round is to do. The fields are those of `Workload`, in workloads.py. */
record Round(
        String bootstrap,
        String user,
        String authority,
        String topic,
        int partitions,
        int records,
        int valueBytes,
        boolean hasText,
        Map<String, String> producerConfig,
        int producers,
        int recordsPerSecond) {

    private static final int DISTINCT_VALUES = 1024;
    private static final int WORD_BYTES = 8;

    static Round of(JsonNode request) {
        var config = new HashMap<String, String>();
        for (var setting : request.required("producer_config").properties()) {
            config.put(setting.getKey(), setting.getValue().asText());
        }
        return new Round(
                request.required("bootstrap").asText(),
                request.required("user").asText(),
                request.required("authority").asText(),
                request.required("topic").asText(),
                request.required("partitions").asInt(),
                request.required("records").asInt(),
                request.required("value_bytes").asInt(),
                request.required("has_text").asBoolean(),
                config,
                request.required("producers").asInt(),
                request.required("records_per_s").asInt());
    }

    /** What any client needs. Without a user it does not log in, and a user's password is its name. */
    Map<String, Object> clientConfig() {
        var config = new HashMap<String, Object>(Map.of("bootstrap.servers", bootstrap));
        if (!authority.isEmpty()) {
            config.put("security.protocol", "SSL");
            config.put("ssl.truststore.type", "PEM");
            config.put("ssl.truststore.location", authority);
        }
        if (!user.isEmpty()) {
            config.put("security.protocol", authority.isEmpty() ? "SASL_PLAINTEXT" : "SASL_SSL");
            config.put("sasl.mechanism", "PLAIN");
            config.put("sasl.jaas.config", "%s required username=\"%2$s\" password=\"%2$s\";"
                    .formatted(PlainLoginModule.class.getName(), user));
        }
        return config;
    }

    /** Values to send in rotation. Making one for each record would cost the client more than sending it. */
    byte[][] randomValues() {
        var values = new byte[Math.min(DISTINCT_VALUES, records)][valueBytes];
        for (byte[] value : values) {
            ThreadLocalRandom.current().nextBytes(value);
            if (hasText) {
                spellOut(value);
            }
        }
        return values;
    }

    /** The first byte of every eight picks a word, so there are 256 words. */
    private static void spellOut(byte[] value) {
        for (int start = 0; start < value.length; start += WORD_BYTES) {
            var letters = new SplittableRandom(value[start]);
            for (int at = start; at < Math.min(start + WORD_BYTES, value.length); at++) {
                value[at] = (byte) ('a' + letters.nextInt(26));
            }
        }
    }
}
