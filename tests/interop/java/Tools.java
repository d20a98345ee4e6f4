import com.fasterxml.jackson.databind.JsonNode;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.common.utils.internals.Exit;

/** Runs the `main` of one of Kafka's tools as its script would, but without ending this JVM. */
final class Tools {
    private Tools() {}

    static Map<String, ?> run(JsonNode request) throws Exception {
        var main = Class.forName("org.apache.kafka.tools." + request.required("name").asText())
                .getMethod("main", String[].class);
        var arguments = JsonLines.JSON.treeToValue(request.required("arguments"), String[].class);
        var output = new ByteArrayOutputStream();
        var complaints = new ByteArrayOutputStream();
        var originalOut = System.out;
        var originalErr = System.err;
        System.setIn(new ByteArrayInputStream(request.required("input").asText().getBytes(StandardCharsets.UTF_8)));
        System.setOut(new PrintStream(output, true, StandardCharsets.UTF_8));
        System.setErr(new PrintStream(complaints, true, StandardCharsets.UTF_8));
        Exit.setExitProcedure((status, message) -> {
            if (status != 0) {
                throw new IllegalStateException("The tool exited with status " + status + ".");
            }
        });
        try {
            main.invoke(null, (Object) arguments);
            return Map.of("output", output.toString(StandardCharsets.UTF_8));
        } catch (InvocationTargetException failure) {
            return Map.of("error", failure.getCause() + "\n" + output + complaints);
        } finally {
            Exit.resetExitProcedure();
            System.setOut(originalOut);
            System.setErr(originalErr);
            originalErr.print(complaints);
        }
    }
}
