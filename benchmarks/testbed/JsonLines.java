import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.util.Map;

/** The Java end of `JavaProgram`: one JSON request a line on standard input, one reply a line on standard output. */
final class JsonLines {
    interface Method {
        Map<String, ?> call(JsonNode request) throws Exception;
    }

    static final ObjectMapper JSON = new ObjectMapper();

    private JsonLines() {}

    /** Answers requests until standard input ends, then exits. */
    static void serve(Map<String, Method> methods) throws IOException {
        var replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err); // The clients log to standard output.
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            replies.println(JSON.writeValueAsString(answer(methods, JSON.readTree(line))));
        }
        System.exit(0);
    }

    private static Map<String, ?> answer(Map<String, Method> methods, JsonNode request) {
        try {
            return methods.get(request.required("method").asText()).call(request);
        } catch (Exception failure) {
            var trace = new StringWriter();
            failure.printStackTrace(new PrintWriter(trace));
            return Map.of("error", trace.toString());
        }
    }
}
