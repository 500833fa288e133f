package io.batchbus.server.connection;

import io.batchbus.os.linux.EventFd;
import io.batchbus.os.linux.Platform;
import io.batchbus.os.linux.Poller;
import io.batchbus.os.linux.UnixSocket;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.server.connection.Session.Stage;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Accepts, greets, reads and writes the server's connections. It waits for no peer, and one that
 * breaks the protocol is dropped without the others noticing.
 */
public final class ConnectionLoop implements AutoCloseable {
  /** Who acts on the requests. */
  public interface Handler {
    /** May throw {@link ProtocolException} or {@link IllegalArgumentException} to drop the peer. */
    void handle(Session session, Frame.Request request);

    /** An attached peer broke the protocol. Nothing more will be read from it. */
    void dismissed(Session session);

    void disconnected(Session session);
  }

  private static final int MAX_CONNECTIONS = 512;
  private static final int MAX_QUEUED_BYTES = 64 << 20;
  private static final long GREETING_TIMEOUT_NS = 10_000_000_000L;

  /** The last batch's kernels may still be reading the server's buffers when the stream ends. */
  private static final long IMPORTER_PATIENCE_NS = 3_000_000_000L;

  private static final int IMPORTER_POLL_MS = 50;
  private static final int FIRST_SESSION_ENTRY = 2;

  /** Streams that share a planner must not give two consumers one number. */
  private static final AtomicInteger NEXT_ID = new AtomicInteger();

  private final UnixSocket listener;
  private final EventFd wakeUp = new EventFd();
  private final Poller poller = new Poller(FIRST_SESSION_ENTRY + MAX_CONNECTIONS);
  private final Map<Integer, Session> sessions = new LinkedHashMap<>();

  public ConnectionLoop(UnixSocket listener) {
    this.listener = listener;
  }

  public Collection<Session> sessions() {
    return sessions.values();
  }

  /** Ends the current or next {@link #await}. Any thread may call it. */
  public void wake() {
    wakeUp.ring();
  }

  public void await(int timeoutMs) {
    poller.clear();
    poller.add(wakeUp.descriptor(), false);
    poller.add(listener.descriptor(), false);
    for (Session session : sessions()) {
      poller.add(session.connection.socket().descriptor(), session.connection.queuedBytes() > 0);
    }
    poller.await(timeoutMs);
    if (poller.readable(0)) {
      wakeUp.silence();
    }
  }

  /** Handles what the last {@link #await} found. */
  public void read(long nowNs, Handler handler) {
    int entry = FIRST_SESSION_ENTRY;
    for (Session session : List.copyOf(sessions())) {
      if (poller.readable(entry++)) {
        read(session, handler);
      }
      boolean silent = session.stage == Stage.CONNECTED || session.stage == Stage.GREETED;
      if (session.gone
          || session.connection.peerGone()
          || session.connection.isBackedUp(MAX_QUEUED_BYTES)
          || (silent && nowNs - session.connectedAtNs > GREETING_TIMEOUT_NS)) {
        session.gone = true;
        session.connection.flush();
        session.connection.close();
        sessions.remove(session.id);
        handler.disconnected(session);
      }
    }
    if (poller.readable(1)) {
      accept(nowNs);
    }
  }

  private void read(Session session, Handler handler) {
    session.connection.fill();
    if (session.stage == Stage.DISMISSED) {
      session.connection.discardInput();
      return;
    }
    try {
      for (Frame frame; (frame = session.connection.next()) != null; ) {
        if (!(frame instanceof Frame.Request request)) {
          throw new ProtocolException("it sent a server's frame");
        } else if (session.stage == Stage.CONNECTED) {
          greet(session, request);
        } else {
          handler.handle(session, request);
        }
      }
    } catch (ProtocolException | IllegalArgumentException e) {
      boolean refused = e instanceof ProtocolException known && known.isRefusal();
      String preface = refused ? "" : "the server dropped this client: ";
      session.connection.queue(new Frame.Closed(true, preface + e.getMessage()));
      if (session.stage != Stage.ATTACHED) {
        session.gone = true;
      } else {
        handler.dismissed(session);
        session.stage = Stage.DISMISSED;
      }
      session.connection.discardInput();
    }
  }

  private static void greet(Session session, Frame.Request request) {
    if (!(request instanceof Frame.Hello(int version))) {
      throw new ProtocolException("it did not say hello");
    }
    if (version != Frame.VERSION) {
      throw new ProtocolException(
          "it speaks protocol %d and the server %d. Use one release of Batchbus for both"
              .formatted(version, Frame.VERSION));
    }
    session.stage = Stage.GREETED;
  }

  private void accept(long nowNs) {
    UnixSocket socket = listener.accept();
    if (socket != null) {
      adopt(socket, nowNs);
    }
  }

  public void adopt(UnixSocket socket, long nowNs) {
    Session session = new Session(NEXT_ID.getAndIncrement(), socket, nowNs);
    if (session.peer.userId() != Platform.userId()) {
      refuse(session, "this stream belongs to another user. Serve one of your own");
    } else if (sessions.size() >= MAX_CONNECTIONS) {
      refuse(
          session,
          "the stream has its limit of %d connections. Close some".formatted(MAX_CONNECTIONS));
    } else {
      sessions.put(session.id, session);
    }
  }

  private static void refuse(Session session, String reason) {
    session.connection.queue(new Frame.Closed(true, reason));
    session.connection.flush();
    session.connection.close();
  }

  public void flush() {
    for (Session session : sessions()) {
      session.connection.flush();
    }
  }

  @Override
  public void close() {
    flush();
    List<Session> importers = sessions().stream().filter(s -> s.stage == Stage.IMPORTING).toList();
    sessions().stream().filter(s -> !importers.contains(s)).forEach(s -> s.connection.close());
    long startNs = System.nanoTime();
    for (Session importer : importers) {
      while (!importer.connection.peerGone()
          && System.nanoTime() - startNs < IMPORTER_PATIENCE_NS) {
        poller.clear();
        poller.add(importer.connection.socket().descriptor(), false);
        poller.await(IMPORTER_POLL_MS);
        importer.connection.fill();
        importer.connection.discardInput();
      }
      importer.connection.close();
    }
    wakeUp.close();
  }
}
