package io.batchbus.reader;

import io.batchbus.BatchbusException;
import io.batchbus.linux.UnixSocket;
import io.batchbus.parcel.Node;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Outline;
import io.batchbus.protocol.ServerLink;
import io.batchbus.protocol.StreamDirectory;
import java.lang.foreign.Arena;
import java.time.Duration;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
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
  private final ServerLink link;
  private final Outline outline;
  private final Selection selection;
  private final Padding padding;
  private final MappedPool pool;
  private final Leases leases;
  private final RowCursor cursor;
  private final Dealer dealer;
  private @Nullable Epoch current;
  private boolean closed;

  private BatchReader(Builder options, ServerLink link) {
    this.link = link;
    Frame.Welcome welcome = link.answer(Frame.Welcome.class);
    outline = welcome.outline();
    boolean whole = options.takesWholeBatches(outline);
    selection = new Selection(options.stream, options.fields);
    padding = new Padding(Map.copyOf(options.padValues), options.padValue);
    pool = new MappedPool(link.takeDescriptor(), welcome);
    leases = Leases.start(link, Activity.register(options.stream, outline), pool::close);
    try {
      cursor = new RowCursor(link, leases, pool, welcome, selection, whole);
    } catch (RuntimeException e) {
      leases.detach();
      throw e;
    }
    dealer = new Dealer(cursor, leases, outline, options.rules(outline, whole));
  }

  /** Starts to describe a reader of the stream with that name. */
  public static Builder from(String stream) {
    return new Builder(StreamDirectory.checkName(stream));
  }

  /** Returns the samples in an epoch, if its producer tells. It falls as bad ones become known. */
  public OptionalLong sampleCount() {
    return outline.samples().stream().map(all -> all - cursor.skipped()).findAny();
  }

  /** Returns the batches in an epoch, if that follows from what its producer tells. */
  public OptionalLong batchCount() {
    return dealer.batchCount();
  }

  @Override
  public Iterator<SharedBatch> iterator() {
    return new Epoch();
  }

  /** Leaves the stream. Batches that are still open stay valid. */
  @Override
  public void close() {
    link.stopWaiting();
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
      dealer.end(!current.discardUpcoming() && hadEveryBatch(current));
      current = null;
    }
  }

  /** A loop may take the last batch, and never ask for the end. */
  private boolean hadEveryBatch(Epoch epoch) {
    OptionalLong count = batchCount();
    return count.isPresent()
        ? epoch.batches >= count.getAsLong()
        : cursor.isAtItsEnd() && dealer.isSpent();
  }

  private synchronized @Nullable SharedBatch read(Epoch epoch) {
    if (closed) {
      throw new IllegalStateException("the reader is closed. Open another");
    }
    if (!epoch.started) {
      endEpoch();
      epoch.started = true;
      current = epoch;
      dealer.begin();
    } else if (!epoch.equals(current)) {
      throw new IllegalStateException(
          "this pass was ended by an error or a later pass. Use one reader for each loop");
    }
    try {
      Dealer.Hand hand = dealer.next();
      SharedBatch batch = hand == null ? null : assemble(hand);
      epoch.finished = dealer.isSpent();
      if (epoch.finished) {
        dealer.end(true);
      }
      leases.report();
      return batch;
    } catch (RuntimeException e) {
      dealer.end(false); // Rows were lost with the batch, so this epoch cannot go on.
      current = null;
      throw e;
    }
  }

  @SuppressWarnings("MustBeClosedChecker") // The batch takes the arena over.
  private SharedBatch assemble(Dealer.Hand hand) {
    Arena arena = Arena.ofShared();
    try {
      Node content =
          new BatchAssembly(arena, pool.lender(leases), cursor.whole, padding).join(hand.pieces());
      int scale = cursor.whole ? hand.pieces().getFirst().batchRows() : 1;
      int rows = hand.rows() * scale;
      return new SharedBatch(
          rows, selection.markPadding(content, rows, hand.padding() * scale, arena), arena);
    } catch (RuntimeException e) {
      arena.close();
      throw e;
    } finally {
      leases.release(hand.pieces());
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

    /** Returns whether there was a batch that the loop has not had. */
    boolean discardUpcoming() {
      if (upcoming == null) {
        return false;
      }
      upcoming.close();
      upcoming = null;
      finished = false;
      return true;
    }
  }

  /** The options of a reader. */
  public static final class Builder {
    private static final Duration START_UP_GRACE = Duration.ofSeconds(3);
    private static final Duration SILENCE_TIMEOUT = Duration.ofSeconds(30);
    private static final Duration MIN_TIMEOUT = Duration.ofSeconds(1);
    private static final Duration RETRY = Duration.ofMillis(20);

    private final String stream;
    private final Map<String, Double> padValues = new HashMap<>();
    private Optional<Double> padValue = Optional.empty();
    private int batchSize;
    private int offset;
    private long reorderSeed;
    private String group = "";
    private int rank;
    private int worldSize = 1;
    private boolean dropLast;
    private List<String> fields = List.of();
    private Join join = Join.WAIT;
    private @Nullable Duration timeout;

    private Builder(String stream) {
      this.stream = stream;
    }

    /** Sets the rows in a batch. By default they are the producer's batches, or 1 for images. */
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

    /**
     * Limits batches to these fields. The default is all of the stream's. The field {@code padding}
     * is there on request, and marks the rows that a group repeats.
     */
    public Builder fields(String... fields) {
      if (fields.length == 0) {
        throw new IllegalArgumentException("name at least one field");
      }
      this.fields = Stream.of(fields).distinct().toList();
      return this;
    }

    /** Fills up rows of unequal shape with this number, where batches are joined. */
    public Builder padValue(double value) {
      padValue = Optional.of(value);
      return this;
    }

    /** Fills up one field's rows of unequal shape with this number. */
    public Builder padValue(String field, double value) {
      padValues.put(field, value);
      return this;
    }

    /** Moves that many rows from the start of each epoch to its end. */
    public Builder offset(int rows) {
      if (rows < 0) {
        throw new IllegalArgumentException("the offset must not be negative: " + rows);
      }
      offset = rows;
      return this;
    }

    /** Shuffles neighbouring batches by this seed. The default, 0, keeps their order. */
    public Builder reorder(long seed) {
      reorderSeed = seed;
      return this;
    }

    /** Makes this one rank of a data-parallel job, whose ranks divide each epoch between them. */
    public Builder group(String name, int rank, int worldSize) {
      if (name.isEmpty() || rank < 0 || rank >= worldSize) {
        throw new IllegalArgumentException(
            "a group needs a name, and a rank from 0 to under its world size, not %d of %d"
                .formatted(rank, worldSize));
      }
      group = name;
      this.rank = rank;
      this.worldSize = worldSize;
      return this;
    }

    /** Sets what happens if the others are in the middle of an epoch. The default is to wait. */
    public Builder join(Join join) {
      this.join = Objects.requireNonNull(join);
      return this;
    }

    /**
     * Sets how long to wait for the stream to appear (by default 3 seconds) and for a server that
     * has gone silent (by default 30; never under 1), and for another rank. It does not limit the
     * wait for a batch.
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
      Duration wanted = Objects.requireNonNullElse(timeout, SILENCE_TIMEOUT);
      Duration silence = wanted.compareTo(MIN_TIMEOUT) < 0 ? MIN_TIMEOUT : wanted;
      int rankTimeoutMs =
          timeout == null ? 0 : (int) Math.min(Integer.MAX_VALUE, silence.toMillis());
      String terms = "offset " + offset + (dropLast ? ", drop_last" : "");
      Frame.Group place = new Frame.Group(group, rank, worldSize, terms, rankTimeoutMs);
      ServerLink link =
          new ServerLink(
              stream,
              connect(Objects.requireNonNullElse(timeout, START_UP_GRACE)),
              silence,
              new Frame.Attach(batchSize, join == Join.NOW, "java", place));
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

    private boolean takesWholeBatches(Outline outline) {
      if (!outline.rows() && batchSize != 0 && batchSize != outline.batchSize()) {
        throw new BatchbusException(
            "stream \"%s\" is delivered in whole batches, since those of its loader need not be rows."
                    .formatted(stream)
                + " Set no batch size, or let its producer split rows");
      }
      return outline.sequential() && (batchSize == 0 || !outline.rows());
    }

    private Dealer.Rules rules(Outline outline, boolean whole) {
      int rows = whole ? 1 : batchSize > 0 ? batchSize : outline.batchSize();
      return new Dealer.Rules(rows, dropLast, rank, worldSize, offset, reorderSeed);
    }
  }
}
