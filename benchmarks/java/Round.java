import com.fasterxml.jackson.databind.JsonNode;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;

/** What one round is to do. The fields are those of `Workload`, in workloads.py. */
record Round(
        String bootstrap,
        String topic,
        int partitions,
        int records,
        int valueBytes,
        Map<String, String> producerConfig,
        int producers,
        int recordsPerSecond) {

    private static final int DISTINCT_VALUES = 1024;

    static Round of(JsonNode request) {
        var config = new HashMap<String, String>();
        for (var setting : request.required("producer_config").properties()) {
            config.put(setting.getKey(), setting.getValue().asText());
        }
        return new Round(
                request.required("bootstrap").asText(),
                request.required("topic").asText(),
                request.required("partitions").asInt(),
                request.required("records").asInt(),
                request.required("value_bytes").asInt(),
                config,
                request.required("producers").asInt(),
                request.required("records_per_s").asInt());
    }

    /** Values to send in rotation. Making one for each record would cost the client more than sending it. */
    byte[][] randomValues() {
        var values = new byte[Math.min(DISTINCT_VALUES, records)][valueBytes];
        for (byte[] value : values) {
            ThreadLocalRandom.current().nextBytes(value);
        }
        return values;
    }
}
