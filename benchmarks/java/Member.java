import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor.Assignment;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor.Subscription;
import org.apache.kafka.clients.consumer.internals.ConsumerProtocol;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.message.*;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.utils.Utils;

/** A member of a group that reads nothing. It sends a heartbeat every 500 ms, and acts on each answer at once. */
final class Member {
    private static final int HEARTBEAT_MS = 500;
    private static final int TIMEOUT_MS = 60_000;

    volatile List<Integer> held = List.of();
    volatile boolean isStopping;
    private final String group;
    private final String topic;

    Member(String group, String topic) {
        this.group = group;
        this.topic = topic;
    }

    void runClassic(Connection connection, int partitions) throws Exception {
        var join = new JoinGroupRequestData().setGroupId(group).setProtocolType("consumer")
                .setSessionTimeoutMs(TIMEOUT_MS).setRebalanceTimeoutMs(TIMEOUT_MS);
        byte[] subscription = Utils.toArray(ConsumerProtocol.serializeSubscription(new Subscription(List.of(topic))));
        join.protocols().add(new JoinGroupRequestData.JoinGroupRequestProtocol().setName("range").setMetadata(subscription));
        while (!isStopping) {
            held = List.of();
            JoinGroupResponseData joined = connection.call(join, 9);
            join.setMemberId(joined.memberId());
            if (succeeded(joined.errorCode(), Errors.MEMBER_ID_REQUIRED) && sync(connection, joined, partitions)) {
                var beat = new HeartbeatRequestData()
                        .setGroupId(group).setMemberId(joined.memberId()).setGenerationId(joined.generationId());
                HeartbeatResponseData answer;
                do {
                    Thread.sleep(HEARTBEAT_MS);
                    answer = connection.call(beat, 4);
                } while (succeeded(answer.errorCode(), Errors.REBALANCE_IN_PROGRESS) && !isStopping);
            }
        }
    }

    void runConsumer(Connection connection) throws Exception {
        String id = UUID.randomUUID().toString();
        var beat = new ConsumerGroupHeartbeatRequestData()
                .setRebalanceTimeoutMs(TIMEOUT_MS).setSubscribedTopicNames(List.of(topic)).setTopicPartitions(List.of());
        while (!isStopping) {
            ConsumerGroupHeartbeatResponseData answer = connection.call(beat.setGroupId(group).setMemberId(id), 1);
            Errors.forCode(answer.errorCode()).maybeThrow();
            beat = new ConsumerGroupHeartbeatRequestData().setMemberEpoch(answer.memberEpoch());
            if (answer.assignment() == null) {
                Thread.sleep(answer.heartbeatIntervalMs());
                continue;
            }
            var topics = answer.assignment().topicPartitions();
            held = topics.stream().flatMap(each -> each.partitions().stream()).toList();
            beat.setTopicPartitions(topics.stream()
                    .map(each -> new ConsumerGroupHeartbeatRequestData.TopicPartitions()
                            .setTopicId(each.topicId()).setPartitions(each.partitions()))
                    .toList());
        }
    }

    private boolean sync(Connection connection, JoinGroupResponseData joined, int partitions) throws IOException {
        var shares = new ArrayList<SyncGroupRequestData.SyncGroupRequestAssignment>();
        int count = joined.members().size();
        for (var member : joined.members()) {
            var share = IntStream.range(shares.size() * partitions / count, (shares.size() + 1) * partitions / count)
                    .mapToObj(index -> new TopicPartition(topic, index))
                    .toList();
            shares.add(new SyncGroupRequestData.SyncGroupRequestAssignment().setMemberId(member.memberId())
                    .setAssignment(Utils.toArray(ConsumerProtocol.serializeAssignment(new Assignment(share)))));
        }
        SyncGroupResponseData synced = connection.call(new SyncGroupRequestData().setGroupId(group)
                .setMemberId(joined.memberId()).setGenerationId(joined.generationId()).setAssignments(shares), 3);
        if (!succeeded(synced.errorCode(), Errors.REBALANCE_IN_PROGRESS)) {
            return false;
        }
        var assignment = ConsumerProtocol.deserializeAssignment(ByteBuffer.wrap(synced.assignment()));
        held = assignment.partitions().stream().map(TopicPartition::partition).toList();
        return true;
    }

    /** Throws for any error but the one that is expected. */
    private static boolean succeeded(short code, Errors expected) {
        if (code != expected.code()) {
            Errors.forCode(code).maybeThrow();
        }
        return code == 0;
    }
}
