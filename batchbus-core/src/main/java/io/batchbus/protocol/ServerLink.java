package io.batchbus.protocol;

import io.batchbus.BatchbusException;
import io.batchbus.StreamClosedException;
import io.batchbus.StreamFailedException;
import io.batchbus.os.linux.Descriptor;
import io.batchbus.os.linux.Poller;
import io.batchbus.os.linux.UnixSocket;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A client's end of a connection. One thread receives; any thread may send or close. Every way in
 * which the server can go away becomes an exception.
 */
public final class ServerLink implements AutoCloseable {
  /** Waits are cut into slices, to notice an interrupt and to leave out time spent frozen. */
  private static final int SLICE_MS = 100;

  private final String name;
  private final int serverPid;
  private final Duration timeout;
  private final Connection connection;
  private final Poller poller = new Poller(1);
  private Frame.@Nullable Closed farewell;
  private volatile boolean isLost;
  private volatile boolean mayWait = true;

  /** Takes over the socket, and sends the opening requests. */
  public ServerLink(String name, UnixSocket socket, Duration timeout, Frame.Request... requests) {
    this.name = name;
    this.serverPid = socket.peer().pid();
    this.timeout = timeout;
    this.connection = new Connection(socket);
    connection.queue(new Frame.Hello(Frame.VERSION));
    Stream.of(requests).forEach(this::send);
  }

  /** Returns whether the server or its producer has died, so that another may take its place. */
  public boolean isLost() {
    return isLost;
  }

  public int serverPid() {
    return serverPid;
  }

  public synchronized void send(Frame.Request request) {
    connection.queue(request);
    connection.flush();
  }

  public void send(byte[] payload, Frame.Request request) {
    Payload.partsOf(payload).forEach(this::send);
    send(request);
  }

  /** Returns whether all that was sent has left this process. */
  public synchronized boolean flush() {
    connection.flush();
    return connection.queuedBytes() == 0;
  }

  /** Returns the next reply that has already arrived, or null. */
  public synchronized Frame.@Nullable Reply poll() {
    Frame frame = farewell != null ? farewell : connection.next();
    if (frame == null) {
      connection.fill();
      frame = connection.next();
    }
    return switch (frame) {
      case null -> {
        if (connection.peerGone()) {
          isLost = true;
          throw new StreamFailedException(
              "the server of stream \"%s\" (pid %d) died. Start it again with: batchbus serve"
                  .formatted(name, serverPid));
        }
        yield null;
      }
      case Frame.Closed last -> {
        farewell = last;
        throw last.failed()
            ? new StreamFailedException(last.message())
            : new StreamClosedException(last.message());
      }
      case Frame.Orphaned _ -> {
        isLost = true;
        yield poll();
      }
      case Frame.Reply reply -> reply;
      case Frame.Request _ -> throw new ProtocolException("the server sent a client's frame");
    };
  }

  /** Waits for the next reply. A heartbeat is one, so silence means that the server is frozen. */
  public Frame.Reply receive() {
    for (long waitedMs = 0; ; ) {
      Frame.Reply reply = poll();
      if (reply != null) {
        return reply;
      }
      if (!mayWait) {
        throw new StreamClosedException(closedHere().message());
      }
      if (waitedMs >= timeout.toMillis()) {
        throw new StreamFailedException(
            ("the server of stream \"%s\" (pid %d) has not answered for %s: it or its producer is frozen."
                    + " Resume it, restart it, or wait longer")
                .formatted(name, serverPid, Units.seconds(timeout)));
      }
      if (Thread.currentThread().isInterrupted()) {
        throw new BatchbusException("interrupted while waiting for stream \"%s\"".formatted(name));
      }
      poller.clear();
      poller.add(connection.socket().descriptor(), !flush());
      long startNs = System.nanoTime();
      poller.await(SLICE_MS);
      waitedMs += Math.min(SLICE_MS, Duration.ofNanos(System.nanoTime() - startNs).toMillis());
    }
  }

  /** Waits for the next reply, which must be of that kind. */
  public <T extends Frame.Reply> T answer(Class<T> expected) {
    Frame.Reply reply = receive();
    while (reply instanceof Frame.Heartbeat) { // It is listing its source.
      reply = receive();
    }
    if (!expected.isInstance(reply)) {
      throw new ProtocolException("the server sent no " + expected.getSimpleName());
    }
    return expected.cast(reply);
  }

  public synchronized Descriptor takeDescriptor() {
    return connection.takeDescriptor();
  }

  /** Makes waiting fail from now on, also for a thread that is at it. The rest still works. */
  public void stopWaiting() {
    mayWait = false;
  }

  private Frame.Closed closedHere() {
    return new Frame.Closed(false, "the reader of stream \"%s\" is closed".formatted(name));
  }

  @Override
  public synchronized void close() {
    farewell = closedHere();
    connection.close();
  }
}
