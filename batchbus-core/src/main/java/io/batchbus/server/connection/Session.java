package io.batchbus.server.connection;

import io.batchbus.os.linux.UnixSocket;
import io.batchbus.protocol.Connection;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Payload;
import io.batchbus.protocol.ProtocolException;
import java.util.Optional;

/** The server's record of one connection. */
public final class Session {
  /** What the peer is, as far as it has said. */
  public enum Stage {
    /** Its hello has not come. */
    CONNECTED,
    /** Its opening request has not come. */
    GREETED,
    /** It asks about the stream, and may have to wait for the answer. */
    QUERYING,
    PRODUCING,
    /** It reads or writes on a GPU, and stays for as long as it has the server's buffers mapped. */
    IMPORTING,
    /** A consumer. It stays connected for as long as it reads or holds blocks. */
    ATTACHED,
    /** A consumer that broke the protocol. It may still read its blocks, so they stay leased. */
    DISMISSED
  }

  public final int id;
  public final Connection connection;
  public final UnixSocket.Peer peer;
  final long connectedAtNs;
  public Stage stage = Stage.CONNECTED;

  public Optional<Frame.Seed> seed = Optional.empty();

  /** Whether the connection is closed, or about to be. */
  boolean gone;

  public final Payload payload = new Payload();

  Session(int id, UnixSocket socket, long nowNs) {
    this.id = id;
    connection = new Connection(socket);
    peer = socket.peer();
    connectedAtNs = nowNs;
  }

  /** Queues an answer, unless the peer has left while it was being made. */
  public void send(Frame.Reply answer) {
    if (!gone) {
      connection.queue(answer);
    }
  }

  public void add(Frame.Part part, long maxBytes, int samples) {
    // A little more than fits, so that a selection that is only too large can be told so.
    if (payload.size() > maxBytes) {
      throw ProtocolException.refusal(
          "the subset, weights or state have samples past the stream's %d. Check that they are for this source"
              .formatted(samples));
    }
    payload.add(part);
  }
}
