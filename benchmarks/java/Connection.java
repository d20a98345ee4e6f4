import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.Socket;
import java.nio.ByteBuffer;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.requests.AbstractResponse;
import org.apache.kafka.common.requests.RequestHeader;
import org.apache.kafka.common.requests.RequestUtils;

/** Sends Kafka's messages one at a time. Hundreds of whole consumers would leave the server no CPU. */
final class Connection implements AutoCloseable {
    private final Socket socket;
    private final DataInputStream input;
    private RequestHeader header;

    Connection(String address) throws IOException {
        socket = new Socket(address.split(":")[0], Integer.parseInt(address.split(":")[1]));
        socket.setTcpNoDelay(true);
        input = new DataInputStream(new BufferedInputStream(socket.getInputStream()));
    }

    <T extends ApiMessage> T call(ApiMessage request, int version) throws IOException {
        send(request, version);
        return receive();
    }

    void send(ApiMessage request, int version) throws IOException {
        header = new RequestHeader(ApiKeys.forId(request.apiKey()), (short) version, "benchmark", 0);
        var body = RequestUtils.serialize(header.data(), header.headerVersion(), request, (short) version);
        socket.getOutputStream().write(ByteBuffer.allocate(4 + body.remaining()).putInt(body.remaining()).put(body).array());
    }

    @SuppressWarnings("unchecked")
    <T extends ApiMessage> T receive() throws IOException {
        return (T) AbstractResponse.parseResponse(ByteBuffer.wrap(input.readNBytes(input.readInt())), header).data();
    }

    @Override
    public void close() throws IOException {
        socket.close();
    }
}
