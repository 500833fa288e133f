package io.batchbus.server;

import io.batchbus.linux.UnixSocket;
import io.batchbus.protocol.Connection;
import org.jspecify.annotations.Nullable;

/** The server's record of one connection. */
final class Session {
  enum Stage {
    /** Its hello has not come. */
    CONNECTED,
    /** Its opening request has not come. */
    GREETED,
    PRODUCING,
    CONSUMING,
    /** A consumer that reads no more. It stays connected for as long as it holds blocks. */
    HOLDING,
    /** A consumer that broke the protocol. It may still read its blocks, so they stay leased. */
    DISMISSED
  }

  final int id;
  final Connection connection;
  final UnixSocket.Peer peer;
  final long connectedAtNs;
  Stage stage = Stage.CONNECTED;

  /** Its place in a party, once it has attached. */
  @Nullable Member member;

  /** Whether the connection is about to be closed. */
  boolean gone;

  Session(int id, UnixSocket socket, long nowNs) {
    this.id = id;
    connection = new Connection(socket);
    peer = socket.peer();
    connectedAtNs = nowNs;
  }
}
