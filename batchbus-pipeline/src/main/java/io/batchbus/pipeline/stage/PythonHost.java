package io.batchbus.pipeline.stage;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.UnixSocket;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.source.StepOutput;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;

/**
 * The process that a job has forked to hold a recipe's Python functions. It lives while anybody is
 * connected to it, and forks a worker for each connection that asks for one.
 */
public final class PythonHost implements AutoCloseable {
  private static final byte HOLD = 'H';
  private static final byte WORK = 'W';
  private static final String ENDED =
      "the process that holds the recipe's Python steps has ended. Call batchbus.load again";
  private static final String DELETED =
      "the socket of the recipe's Python steps was deleted. Set BATCHBUS_DIR to a folder that nothing empties, and call batchbus.load again";
  static final int MAX_QUEUED_OUTPUTS = 256;

  /** The server gives a stuck sample the stall timeout, and at least this. */
  private static final Duration MIN_STUCK_TIMEOUT = Duration.ofSeconds(20);

  private static final Duration MARGIN = Duration.ofSeconds(3);

  private final String name;
  private final Duration limit;
  private final UnixSocket hold;
  private final BlockingQueue<StepOutput> output = new ArrayBlockingQueue<>(MAX_QUEUED_OUTPUTS);

  public PythonHost(String name, Duration stallTimeout) {
    this.name = name;
    limit =
        (stallTimeout.compareTo(MIN_STUCK_TIMEOUT) > 0 ? stallTimeout : MIN_STUCK_TIMEOUT)
            .minus(MARGIN);
    hold = connect(HOLD).orElseThrow(() -> new BatchbusException(ENDED));
  }

  private Optional<UnixSocket> connect(byte purpose) {
    Optional<UnixSocket> socket = StreamDirectory.ofUser().connectToSteps(name);
    socket.ifPresent(open -> send(open, purpose));
    return socket;
  }

  private static boolean send(UnixSocket socket, byte purpose) {
    return socket.send(ByteBuffer.allocateDirect(1).put(0, purpose), null);
  }

  synchronized PythonWorker newWorker() {
    return new PythonWorker(
        connect(WORK).orElseThrow(() -> new BatchbusException(send(hold, HOLD) ? DELETED : ENDED)),
        this::show);
  }

  /** Returns how long the steps may take for a block, so that a hang is reported as theirs. */
  Duration limit() {
    return limit;
  }

  /** If the functions print faster than the server passes it on, some is dropped. */
  void show(StepOutput printed) {
    boolean _ = output.offer(printed);
  }

  /** Returns what the functions have printed or warned of since the last call. */
  public List<StepOutput> takeOutput() {
    List<StepOutput> taken = new ArrayList<>();
    output.drainTo(taken);
    return taken;
  }

  @Override
  public void close() {
    hold.close();
  }
}
