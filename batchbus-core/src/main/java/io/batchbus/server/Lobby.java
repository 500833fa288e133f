package io.batchbus.server;

import io.batchbus.linux.UnixSocket;
import io.batchbus.protocol.Claim;
import io.batchbus.protocol.Connection;
import io.batchbus.protocol.Frame;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/**
 * Tells those who call while a server lists its source that it is alive, however long that takes.
 */
public final class Lobby implements AutoCloseable {
  private static final int MAX_WAITING = 256;

  /** Most listings are shorter, and nobody hears of them. */
  private static final Duration FIRST_BEAT = Duration.ofMillis(800);

  private static final Duration BEAT = Duration.ofMillis(400);

  final Claim claim;

  private final List<Connection> waiting = new ArrayList<>();
  private final Thread thread =
      Thread.ofPlatform().name("batchbus-lobby").daemon().unstarted(this::run);

  private Lobby(Claim claim) {
    this.claim = claim;
  }

  public static Lobby open(Claim claim) {
    Lobby lobby = new Lobby(claim);
    lobby.thread.start();
    return lobby;
  }

  private void run() {
    try {
      for (Thread.sleep(FIRST_BEAT); beat(); ) {
        Thread.sleep(BEAT);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private synchronized boolean beat() {
    if (Thread.currentThread().isInterrupted()) {
      return false;
    }
    for (UnixSocket socket;
        waiting.size() < MAX_WAITING && (socket = claim.listener().accept()) != null; ) {
      waiting.add(new Connection(socket));
    }
    for (Connection connection : waiting) {
      if (connection.queuedBytes() == 0) {
        connection.queue(new Frame.Heartbeat());
      }
      connection.flush();
    }
    return true;
  }

  /** Stops, and hands over those who wait. Nothing has been read from them. */
  synchronized List<UnixSocket> admit() {
    thread.interrupt();
    List<UnixSocket> sockets = waiting.stream().map(Connection::socket).toList();
    waiting.clear();
    return sockets;
  }

  @Override
  public void close() {
    admit().forEach(UnixSocket::close);
  }
}
