package io.batchbus.reader;

import io.batchbus.BatchbusException;
import io.batchbus.linux.UnixSocket;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ServerLink;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.source.Field;
import java.time.Duration;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * Reads a stream at its own batch size. Each pass is one epoch, with every sample once.
 *
 * {@snippet :
 * try (BatchReader photos = BatchReader.from("photos").batchSize(64).open()) {
 *   for (SharedBatch batch : photos) {
 *     try (batch) {
 *       step(batch.tensor("image"), batch.tensor("label"));
 *     }
 *   }
 * }
 * }
 *
 * <p>An epoch starts when its first batch is asked for, and that ends an unfinished one. Any thread
 * may close the reader, which wakes one that is waiting. Iterating throws a {@link
 * BatchbusException} if the stream ends or fails.
 */
public final class BatchReader implements Iterable<SharedBatch>, AutoCloseable {
  private final int batchSize;
  private final boolean dropLast;
  private final List<Integer> fields;
  private final ServerLink link;
  private final MappedPool pool;
  private final Leases leases;
  private final RowCursor cursor;
  private @Nullable Epoch current;
  private boolean closed;

  private BatchReader(Builder options, ServerLink link) {
    this.link = link;
    batchSize = options.batchSize;
    dropLast = options.dropLast;
    Frame.Welcome welcome = link.answer(Frame.Welcome.class);
    fields = options.fieldNumbers(welcome.layout().fields());
    pool = new MappedPool(link.takeDescriptor(), welcome.layout());
    leases = Leases.start(link, pool::close);
    cursor = new RowCursor(link, leases, welcome);
  }

  /** Starts to describe a reader of the stream with that name. */
  public static Builder from(String stream) {
    return new Builder(StreamDirectory.checkName(stream));
  }

  /** Returns the samples in an epoch. It falls as bad samples become known. */
  public long sampleCount() {
    return cursor.goodSamples();
  }

  /** Returns the batches in an epoch. */
  public long batchCount() {
    return dropLast ? sampleCount() / batchSize : Math.ceilDiv(sampleCount(), batchSize);
  }

  @Override
  public Iterator<SharedBatch> iterator() {
    return new Epoch();
  }

  /** Leaves the stream. Batches that are still open stay valid. */
  @Override
  public void close() {
    link.stopReceiving();
    synchronized (this) {
      if (!closed) {
        closed = true;
        endEpoch();
        leases.detach();
      }
    }
  }

  private void endEpoch() {
    if (current != null) {
      current.discardUpcoming();
      cursor.end(current.batches >= batchCount());
      current = null;
    }
  }

  private synchronized @Nullable SharedBatch read(Epoch epoch) {
    if (closed) {
      throw new IllegalStateException("the reader is closed. Open another");
    }
    if (!epoch.started) {
      endEpoch();
      epoch.started = true;
      current = epoch;
      cursor.begin();
    } else if (!epoch.equals(current)) {
      throw new IllegalStateException(
          "this pass was ended by an error or a later pass. Use one reader for each loop");
    }
    try {
      SharedBatch batch = hasRowsForABatch() ? assemble() : null;
      epoch.finished = batch == null || !hasRowsForABatch();
      if (epoch.finished) {
        cursor.end(true);
      }
      leases.report();
      return batch;
    } catch (RuntimeException e) {
      endEpoch(); // Rows were lost with the batch, so this epoch cannot go on.
      throw e;
    }
  }

  private boolean hasRowsForABatch() {
    return cursor.rowsLeft() >= (dropLast ? batchSize : 1);
  }

  private @Nullable SharedBatch assemble() {
    int maxRows = (int) Math.min(batchSize, cursor.rowsLeft());
    try (BatchAssembly batch = new BatchAssembly(pool, leases, fields, maxRows)) {
      for (Piece piece;
          batch.rows() < maxRows && (piece = cursor.next(maxRows - batch.rows())) != null; ) {
        batch.add(piece);
      }
      return batch.rows() >= (dropLast ? batchSize : 1) ? batch.finish() : null;
    }
  }

  private final class Epoch implements Iterator<SharedBatch> {
    private @Nullable SharedBatch upcoming;
    private boolean started;
    private boolean finished;
    private long batches;

    @Override
    public boolean hasNext() {
      synchronized (BatchReader.this) {
        if (upcoming == null && !finished) {
          upcoming = read(this);
        }
        return upcoming != null;
      }
    }

    @Override
    public SharedBatch next() {
      synchronized (BatchReader.this) {
        if (!hasNext()) {
          throw new NoSuchElementException("the epoch is over");
        }
        SharedBatch batch = Objects.requireNonNull(upcoming);
        upcoming = null;
        batches++;
        return batch;
      }
    }

    void discardUpcoming() {
      if (upcoming != null) {
        upcoming.close();
        upcoming = null;
        finished = false;
      }
    }
  }

  /** The options of a reader. */
  public static final class Builder {
    private static final Duration START_UP_GRACE = Duration.ofSeconds(3);
    private static final Duration SILENCE_TIMEOUT = Duration.ofSeconds(30);
    private static final Duration MIN_TIMEOUT = Duration.ofSeconds(1);
    private static final Duration RETRY = Duration.ofMillis(20);

    private final String stream;
    private int batchSize = 1;
    private boolean dropLast;
    private List<String> fields = List.of();
    private Join join = Join.WAIT;
    private @Nullable Duration timeout;

    private Builder(String stream) {
      this.stream = stream;
    }

    /** Sets the rows in a batch. The default is 1. */
    public Builder batchSize(int batchSize) {
      if (batchSize < 1) {
        throw new IllegalArgumentException("the batch size must be at least 1, not " + batchSize);
      }
      this.batchSize = batchSize;
      return this;
    }

    /** Leaves out an epoch's last batch if it is short. */
    public Builder dropLast(boolean dropLast) {
      this.dropLast = dropLast;
      return this;
    }

    /** Limits batches to these fields. The default is all of the stream's. */
    public Builder fields(String... fields) {
      if (fields.length == 0) {
        throw new IllegalArgumentException("name at least one field");
      }
      this.fields = List.of(fields);
      return this;
    }

    /** Sets what happens if the others are in the middle of an epoch. The default is to wait. */
    public Builder join(Join join) {
      this.join = Objects.requireNonNull(join);
      return this;
    }

    /**
     * Sets how long to wait for the stream to appear (by default 3 seconds) and for a server that
     * has gone silent (by default 30; never under 1). It does not limit the wait for a batch.
     */
    public Builder timeout(Duration timeout) {
      if (timeout.isNegative()) {
        throw new IllegalArgumentException("the timeout must not be negative: " + timeout);
      }
      this.timeout = timeout;
      return this;
    }

    /** Attaches to the stream. */
    public BatchReader open() {
      Duration silence = Objects.requireNonNullElse(timeout, SILENCE_TIMEOUT);
      ServerLink link =
          new ServerLink(
              stream,
              connect(Objects.requireNonNullElse(timeout, START_UP_GRACE)),
              silence.compareTo(MIN_TIMEOUT) < 0 ? MIN_TIMEOUT : silence,
              new Frame.Attach(batchSize, join == Join.NOW, "java"));
      try {
        return new BatchReader(this, link);
      } catch (RuntimeException e) {
        link.close();
        throw e;
      }
    }

    private UnixSocket connect(Duration patience) {
      StreamDirectory directory = StreamDirectory.ofUser();
      for (long startNs = System.nanoTime(); ; LockSupport.parkNanos(RETRY.toNanos())) {
        Optional<UnixSocket> socket = directory.connect(stream);
        if (socket.isPresent()) {
          return socket.get();
        }
        if (Duration.ofNanos(System.nanoTime() - startNs).compareTo(patience) >= 0
            || Thread.currentThread().isInterrupted()) {
          throw directory.notFound(stream, "Start one with: batchbus serve DIR --name " + stream);
        }
      }
    }

    private List<Integer> fieldNumbers(List<Field> offered) {
      List<String> names = offered.stream().map(Field::name).toList();
      for (String field : fields) {
        if (!names.contains(field)) {
          throw new BatchbusException(
              "stream \"%s\" has no field \"%s\". It has: %s"
                  .formatted(stream, field, String.join(", ", names)));
        }
      }
      return (fields.isEmpty() ? names : fields).stream().distinct().map(names::indexOf).toList();
    }
  }
}
