package io.batchbus.server.connection;

import io.batchbus.os.linux.UnixSocket;
import io.batchbus.protocol.Connection;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.NameReservation;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/**
 * Tells those who call while a server lists its source that it is alive, however long that takes.
 */
public final class StartupResponder implements AutoCloseable {
  private static final int MAX_WAITING = 256;

  /** Most listings are shorter, and nobody hears of them. */
  private static final Duration FIRST_BEAT = Duration.ofMillis(800);

  private static final Duration BEAT = Duration.ofMillis(400);

  public final NameReservation reservation;

  private final List<Connection> waiting = new ArrayList<>();
  private final Thread thread =
      Thread.ofPlatform().name("batchbus-startup").daemon().unstarted(this::run);

  private StartupResponder(NameReservation reservation) {
    this.reservation = reservation;
  }

  public static StartupResponder open(NameReservation reservation) {
    StartupResponder responder = new StartupResponder(reservation);
    responder.thread.start();
    return responder;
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
        waiting.size() < MAX_WAITING && (socket = reservation.listener().accept()) != null; ) {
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
  public synchronized List<UnixSocket> admit() {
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
