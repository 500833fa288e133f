package io.batchbus.pipeline.stage;

import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.Descriptor;
import io.batchbus.os.linux.Mapping;
import io.batchbus.os.linux.MemoryFile;
import io.batchbus.os.linux.Poller;
import io.batchbus.os.linux.UnixSocket;
import io.batchbus.source.StepOutput;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One thread's connection to its Python process, and the memory that they share. The other side is
 * {@code _steps/channel.py}.
 *
 * <p>A message is its length as an int, and then UTF-8. A request is JSON, and carries the memory's
 * descriptor when that is new. A reply starts with a line that names its kind.
 */
final class PythonWorker implements AutoCloseable {
  private static final int MAX_MESSAGE_BYTES = 1 << 18;
  private static final int POLL_MS = 100;

  /** Memory beyond this is given back once a block needs less than half of it. */
  private static final long USUAL_BYTES = 64 << 20;

  /** How a request has ended. */
  enum Outcome {
    DONE,
    FAILED,
    DIED,
    TIMED_OUT
  }

  record Reply(Outcome outcome, String text, List<StepOutput> printed) {
    Reply(Outcome outcome, String text) {
      this(outcome, text, List.of());
    }
  }

  private static final Reply GONE =
      new Reply(Outcome.DIED, "along with its host. Call batchbus.load again");

  private final UnixSocket socket;
  private final Consumer<StepOutput> show;
  private final Poller poller = new Poller(1);
  private final ByteBuffer outgoing = newBuffer();
  private final ByteBuffer incoming = newBuffer();
  private final List<StepOutput> printed = new ArrayList<>();
  private @Nullable Mapping mapping;
  private @Nullable MemoryFile unsent;
  private @Nullable Reply last;

  PythonWorker(UnixSocket socket, Consumer<StepOutput> show) {
    this.socket = socket;
    this.show = show;
  }

  private static ByteBuffer newBuffer() {
    return ByteBuffer.allocateDirect(MAX_MESSAGE_BYTES).order(LITTLE_ENDIAN);
  }

  /** Returns at least that much shared memory, and invalidates what the last call returned. */
  MemorySegment memory(long bytes) {
    long has = mapping == null ? 0 : mapping.memory().byteSize();
    if (has < bytes || has > Math.max(USUAL_BYTES, 2 * bytes)) {
      closeMemory();
      long size = bytes + bytes / 4;
      unsent = new MemoryFile("batchbus-steps", size);
      if (!unsent.reserve(0, size)) {
        throw new BatchbusException(
            "there is no memory for the %s that a Python step works on. Use fewer threads"
                .formatted(Units.bytes(size)));
      }
      mapping = Mapping.writable(unsent.descriptor(), size);
    }
    return Objects.requireNonNull(mapping).memory();
  }

  /** Sends a request, and passes on what is printed until it ends. */
  Reply ask(String json, long deadlineNs) {
    // After a timeout, the next reply would be that to the earlier request.
    if (last == null || last.outcome() == Outcome.DONE) {
      last = exchange(json, deadlineNs);
    }
    return last;
  }

  private Reply exchange(String json, long deadlineNs) {
    printed.clear();
    byte[] bytes = json.getBytes(UTF_8);
    outgoing.clear().putInt(bytes.length).put(bytes).flip();
    while (true) {
      if (outgoing.hasRemaining()) {
        send();
      }
      if (System.nanoTime() - deadlineNs >= 0) {
        return new Reply(Outcome.TIMED_OUT, "");
      }
      if (Thread.currentThread().isInterrupted()) {
        throw new BatchbusException("the stream has ended during a Python step");
      }
      poller.clear();
      poller.add(socket.descriptor(), outgoing.hasRemaining());
      poller.await(POLL_MS);
      if (poller.readable(0)) {
        Reply reply = socket.receive(incoming, Descriptor::close) ? nextReply() : GONE;
        if (reply != null) {
          return reply;
        }
      }
    }
  }

  /** If the worker is gone, the next read tells why. */
  private void send() {
    socket.send(outgoing, unsent == null ? null : unsent.descriptor());
    if (unsent != null && outgoing.position() > 0) {
      unsent.close();
      unsent = null;
    }
  }

  private @Nullable Reply nextReply() {
    while (incoming.position() >= Integer.BYTES) {
      int length = incoming.getInt(0);
      if (length < 0 || length > MAX_MESSAGE_BYTES - Integer.BYTES) {
        return GONE; // It was killed in the middle of a message.
      }
      if (incoming.position() < Integer.BYTES + length) {
        break;
      }
      byte[] bytes = new byte[length];
      incoming.flip().position(Integer.BYTES).get(bytes).compact();
      String[] parts = new String(bytes, UTF_8).split("\n", 2);
      switch (parts[0]) {
        case "STDOUT", "STDERR", "WARNING" -> {
          StepOutput output = new StepOutput(parts[0], parts[1]);
          show.accept(output);
          if (printed.size() < PythonHost.MAX_QUEUED_OUTPUTS) {
            printed.add(output);
          }
        }
        case "DONE", "FAILED", "DIED" -> {
          return new Reply(Outcome.valueOf(parts[0]), parts[1], List.copyOf(printed));
        }
        default -> {
          return GONE;
        }
      }
    }
    return null;
  }

  private void closeMemory() {
    if (mapping != null) {
      mapping.close();
      mapping = null;
    }
    if (unsent != null) {
      unsent.close();
    }
  }

  /** The host then ends the process, even if it hangs. */
  @Override
  public void close() {
    socket.close();
    closeMemory();
  }
}
