package io.batchbus.server;

import io.batchbus.linux.UnixSocket;
import io.batchbus.protocol.Connection;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import java.util.ArrayDeque;
import java.util.Queue;

/** The server's record of one connection. */
final class Session {
  enum Stage {
    /** Its hello has not come. */
    CONNECTED,
    /** Its opening request has not come. */
    GREETED,
    CONSUMING,
    /** A consumer that reads no more. It stays connected for as long as it holds blocks. */
    HOLDING,
    /** A consumer that broke the protocol. It may still read its blocks, so they stay leased. */
    DISMISSED,
    GONE
  }

  private static final int MAX_UNANSWERED_HEARTBEATS = 100;

  final int id;
  final Connection connection;
  final UnixSocket.Peer peer;
  final long connectedAtNs;
  Stage stage = Stage.CONNECTED;

  String client = "";
  int batchSize;
  int epoch;
  int completedEpochs;

  /** Whether the planner has an account for it. */
  boolean attached;

  private final Queue<Integer> offeredRows = new ArrayDeque<>();
  private long takenOffers;
  private long takenRows;
  private boolean reading;
  private boolean owedMore;
  private long unansweredHeartbeats;

  Session(int id, UnixSocket socket, long nowNs) {
    this.id = id;
    connection = new Connection(socket);
    peer = socket.peer();
    connectedAtNs = nowNs;
  }

  void began(int epoch) {
    this.epoch = epoch;
    reading = true;
    owedMore = true;
  }

  void offer(int block, int rows, long remaining, boolean viewable) {
    offeredRows.add(rows);
    owedMore = remaining > 0;
    connection.queue(new Frame.Offer(epoch, block, rows, remaining, viewable));
  }

  /** Takes the client's count of all the offers that it took, and returns how many are new. */
  int took(long total) {
    long offers = total - takenOffers;
    if (offers < 0 || offers > offeredRows.size()) {
      throw new ProtocolException("it miscounts the blocks that it took");
    }
    unansweredHeartbeats = 0;
    takenOffers = total;
    for (int i = 0; i < offers; i++) {
      takenRows += offeredRows.remove();
    }
    return (int) offers;
  }

  int openOffers() {
    return offeredRows.size();
  }

  boolean isReading() {
    return reading && stage == Stage.CONSUMING;
  }

  void ended(boolean completed) {
    completedEpochs += completed ? 1 : 0;
    reading = false;
    takenRows = 0;
    offeredRows.clear();
  }

  /**
   * Sends a heartbeat if it may be waiting. To one that is not reading its socket, heartbeats would
   * pile up and leave no room for the frame that says why the stream ended.
   */
  void reassure() {
    if (reading
        && offeredRows.isEmpty()
        && owedMore
        && unansweredHeartbeats++ < MAX_UNANSWERED_HEARTBEATS) {
      connection.queue(new Frame.Heartbeat());
    }
  }

  Frame.ConsumerStatus status() {
    boolean started = takenRows > 0 || !offeredRows.isEmpty();
    String state = !reading ? "idle" : started ? "reading" : "waiting";
    return new Frame.ConsumerStatus(
        peer.pid(), client, batchSize, completedEpochs, takenRows, state);
  }

  @Override
  public String toString() {
    return "the %s consumer with pid %d".formatted(client, peer.pid());
  }
}
