import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import org.apache.kafka.common.message.SaslAuthenticateRequestData;
import org.apache.kafka.common.message.SaslAuthenticateResponseData;
import org.apache.kafka.common.message.SaslHandshakeRequestData;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.Errors;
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

    /** By SASL PLAIN, with the user's name as its password. */
    void logIn(String user) throws IOException {
        call(new SaslHandshakeRequestData().setMechanism("PLAIN"), 1);
        byte[] token = ("\0" + user + "\0" + user).getBytes(StandardCharsets.UTF_8);
        SaslAuthenticateResponseData response = call(new SaslAuthenticateRequestData().setAuthBytes(token), 2);
        Errors.forCode(response.errorCode()).maybeThrow();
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
