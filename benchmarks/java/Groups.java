import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.common.message.OffsetCommitRequestData;
import org.apache.kafka.common.message.OffsetCommitResponseData;
import org.apache.kafka.common.protocol.Errors;

/** The Java end of groups.py. */
public final class Groups {
    private static final ExecutorService THREADS = Executors.newCachedThreadPool();
    private static final int MS_BETWEEN_JOINS = 10;

    private Groups() {}

    public static void main(String[] arguments) throws IOException {
        JsonLines.serve(Map.of("commit", Groups::commit, "settle", Groups::settle));
    }

    /**
     * Each committer has a group and a connection of its own, and waits for one commit of one offset at a time. They take
     * turns on one thread, since waking hundreds would take from the server much of the core that it runs on.
     */
    private static Map<String, ?> commit(JsonNode request) throws Exception {
        var connections = new ArrayList<Connection>();
        var commits = new ArrayList<OffsetCommitRequestData>();
        var offset = new OffsetCommitRequestData.OffsetCommitRequestPartition();
        var topic = new OffsetCommitRequestData.OffsetCommitRequestTopic()
                .setName(request.required("topic").asText()).setPartitions(List.of(offset));
        long start = System.nanoTime();
        long end = start + TimeUnit.SECONDS.toNanos(request.required("seconds").asInt());
        try {
            for (int index = 0; index < request.required("members").asInt(); index++) {
                String group = request.required("group").asText() + index;
                commits.add(new OffsetCommitRequestData().setGroupId(group).setTopics(List.of(topic)));
                connections.add(new Connection(request.required("bootstrap").asText()));
                connections.get(index).send(commits.get(index), 9);
            }
            long answered = 0;
            for (; System.nanoTime() - end < 0; answered++) {
                int index = (int) (answered % connections.size());
                OffsetCommitResponseData answer = connections.get(index).receive();
                Errors.forCode(answer.topics().get(0).partitions().get(0).errorCode()).maybeThrow();
                offset.setCommittedOffset(answered);
                connections.get(index).send(commits.get(index), 9);
            }
            return Map.of("figure", answered * 1e9 / (System.nanoTime() - start));
        } finally {
            for (var connection : connections) {
                connection.close();
            }
        }
    }

    /** The group has settled once every member holds an equal share, and no partition is held twice. */
    private static Map<String, ?> settle(JsonNode request) throws Exception {
        int size = request.required("members").asInt();
        int partitions = request.required("partitions").asInt();
        var members = new ArrayList<Member>();
        var runs = new ArrayList<Future<?>>();
        while (members.size() < size) {
            Thread.sleep(MS_BETWEEN_JOINS);
            var member = new Member(request.required("group").asText(), request.required("topic").asText());
            members.add(member);
            runs.add(THREADS.submit(() -> {
                try (var connection = new Connection(request.required("bootstrap").asText())) {
                    if (request.required("protocol").asText().equals("classic")) {
                        member.runClassic(connection, partitions);
                    } else {
                        member.runConsumer(connection);
                    }
                }
                return null;
            }));
        }
        long lastJoin = System.nanoTime();
        while (members.stream().anyMatch(each -> each.held.size() != partitions / size)
                || members.stream().flatMap(each -> each.held.stream()).distinct().count() < partitions) {
            if (System.nanoTime() - lastJoin > TimeUnit.SECONDS.toNanos(60)) {
                throw new TimeoutException("the group did not settle");
            }
            Thread.sleep(5);
        }
        double seconds = (System.nanoTime() - lastJoin) / 1e9;
        members.forEach(member -> member.isStopping = true);
        for (var run : runs) {
            run.get();
        }
        return Map.of("figure", seconds);
    }
}
