import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;

/** Counts sales, whose key is a shop and whose value is a product: by shop, and by product and day. */
public final class Totals {
    private Totals() {}

    public static void main(String[] arguments) throws IOException {
        var config = new Properties();
        try (var file = Files.newInputStream(Path.of(arguments[0]))) {
            config.load(file);
        }
        var text = Serdes.String();
        var builder = new StreamsBuilder();
        var sales = builder.stream("sales", Consumed.with(text, text));
        sales.groupByKey()
                .count(Materialized.as("shops"))
                .toStream()
                .mapValues(count -> count.toString())
                .to("sales-by-shop", Produced.with(text, text));
        sales.groupBy((shop, product) -> product, Grouped.with("products", text, text))
                .windowedBy(TimeWindows.ofSizeWithNoGrace(Duration.ofDays(1)))
                .count(Materialized.as("products"))
                .toStream()
                .map((window, count) -> KeyValue.pair(window.key(), count.toString()))
                .to("sales-by-product", Produced.with(text, text));

        var streams = new KafkaStreams(builder.build(), config);
        streams.setStateListener((state, before) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
    }
}
