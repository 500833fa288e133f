package io.batchbus.reader;

import io.batchbus.BatchbusException;
import io.batchbus.StreamFailedException;
import io.batchbus.protocol.StreamDirectory;
import java.time.Duration;
import java.util.BitSet;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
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
  private static final Duration START_UP_GRACE = Duration.ofSeconds(3);

  private static final int MAX_LOSSES_IN_A_ROW = 3;

  private final ReaderOptions options;
  private volatile Attachment attachment;
  private volatile boolean closing;
  private ReaderState readerState = new ReaderState();
  private int completedEpochs;
  private @Nullable Epoch current;
  private boolean closed;

  private BatchReader(ReaderOptions options) {
    this.options = options;
    attachment = Attachment.open(options, 0, options.timeout().orElse(START_UP_GRACE), () -> true);
    readerState.source = attachment.epochInfo.identity();
  }

  /** Starts to describe a reader of the stream with that name. */
  public static Builder from(String stream) {
    return new Builder(StreamDirectory.checkName(stream));
  }

  /** Returns the samples in an epoch, if its producer tells. It falls as bad ones become known. */
  public OptionalLong sampleCount() {
    RowCursor cursor = attachment.cursor;
    return cursor.samples().stream().map(all -> all - cursor.skipped()).findAny();
  }

  /** Returns the batches in an epoch, if that follows from what its producer tells. */
  public OptionalLong batchCount() {
    return attachment.slicer.batchCount();
  }

  @Override
  public Iterator<SharedBatch> iterator() {
    return new Epoch();
  }

  /** Returns its place after the batches that it has handed over, as JSON that Python reads too. */
  public synchronized String state() {
    return readerState.state();
  }

  /** Makes the next pass the rest of that state's epoch, at this reader's batch size. */
  public synchronized void restore(String state) {
    ReaderState place = ReaderState.of(state, attachment.epochInfo);
    endEpoch();
    readerState = place;
  }

  /** Leaves the stream. Batches that are still open stay valid. */
  @Override
  public void close() {
    closing = true;
    attachment.link.stopWaiting();
    synchronized (this) {
      if (!closed) {
        closed = true;
        endEpoch();
        attachment.leases.detach();
      }
    }
  }

  private void endEpoch() {
    if (current != null) {
      boolean completed = !current.discardUpcoming() && !current.finished && hadEveryBatch(current);
      attachment.slicer.end(completed);
      if (completed) {
        completeEpoch();
      }
      current = null;
    }
  }

  private void completeEpoch() {
    completedEpochs++;
    readerState.completeEpoch();
  }

  /** A loop may take the last batch, and never ask for the end. */
  private boolean hadEveryBatch(Epoch epoch) {
    OptionalLong count = batchCount();
    return count.isPresent()
        ? epoch.batches >= count.getAsLong()
        : attachment.cursor.isAtItsEnd() && attachment.slicer.isSpent();
  }

  /** Puts the next batch, if there is one, into the epoch. */
  private void read(Epoch epoch) {
    if (closed) {
      throw new IllegalStateException("the reader is closed. Open another");
    }
    if (!epoch.started) {
      endEpoch();
      current = epoch;
    } else if (!epoch.equals(current)) {
      throw new IllegalStateException(
          "this pass was ended by an error or a later pass. Use one reader for each loop");
    }
    try {
      readSurviving(epoch);
    } catch (RuntimeException e) {
      attachment.slicer.end(false); // Rows were lost with the batch, so this epoch cannot go on.
      current = null;
      throw e;
    }
  }

  private void readSurviving(Epoch epoch) {
    BatchSlicer first = attachment.slicer;
    for (int losses = 0; ; losses++) {
      try {
        BatchSlicer slicer = attachment.slicer;
        if (!epoch.started || losses > 0) {
          epoch.started = true;
          slicer.begin(readerState);
          slicer.continueFrom(first, epoch.batches);
        }
        epoch.take(slicer.next());
        if (slicer.isSpent()) {
          slicer.end(true);
          epoch.finish();
        }
        attachment.leases.report();
        return;
      } catch (StreamFailedException e) {
        boolean survivable = attachment.link.isLost() && !attachment.epochInfo.sequential();
        if (!survivable || losses == MAX_LOSSES_IN_A_ROW) {
          throw e;
        }
        reconnect(e);
      }
    }
  }

  private void reconnect(StreamFailedException cause) {
    Attachment next = Attachment.reopen(options, completedEpochs, cause, () -> !closing);
    if (!next.epochInfo.identity().equals(readerState.source)) {
      next.leases.detach();
      throw new BatchbusException(
          "stream \"%s\" had %s, and has come back with %s, so its samples have other numbers. Open a new reader"
              .formatted(options.stream(), readerState.source, next.epochInfo.identity()));
    }
    attachment.slicer.end(false);
    attachment.leases.detach();
    attachment = next;
    readerState.loseServer();
    if (closing) {
      next.link.stopWaiting();
    }
  }

  private final class Epoch implements Iterator<SharedBatch> {
    private @Nullable SharedBatch upcoming;
    private List<Integer> upcomingSamples = List.of();
    private boolean started;
    private boolean finished;
    private long batches;

    @Override
    public boolean hasNext() {
      synchronized (BatchReader.this) {
        if (upcoming == null && !finished) {
          read(this);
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
        readerState.batches++;
        readerState.mark(upcomingSamples);
        if (finished) {
          completeEpoch();
        }
        return batch;
      }
    }

    void take(BatchSlicer.@Nullable BatchSlices slices) {
      if (slices != null) {
        upcoming = attachment.assemble(slices, readerState);
        upcomingSamples = slices.samples();
      }
    }

    /** To the bookmark, the epoch is complete only when the loop has its last batch. */
    void finish() {
      finished = true;
      if (upcoming == null) {
        completeEpoch();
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
    private final String stream;
    private final Map<String, Double> padValues = new HashMap<>();
    private Optional<Double> padValue = Optional.empty();
    private int batchSize;
    private int offset;
    private long reorderSeed;
    private String group = "";
    private int rank;
    private int worldSize = 1;
    private BitSet subset = new BitSet();
    private List<String> classes = List.of();
    private boolean dropLast;
    private BatchMixer mixer = new BatchMixer(0, 0, 0);
    private List<String> fields = List.of();
    private Join join = Join.WAIT;
    private @Nullable Duration timeout;

    private Builder(String stream) {
      this.stream = stream;
    }

    /** Sets the rows in a batch. By default they are the producer's batches, or else 1. */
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

    /** Blends rows by a share from Beta(alpha, alpha). The labels become probabilities. */
    public Builder mixup(double alpha) {
      mixer = new BatchMixer(alpha, mixer.cutmix(), mixer.classes());
      return this;
    }

    /** Pastes rectangles between rows. With {@link #mixup} too, each batch gets one of the two. */
    public Builder cutmix(double alpha) {
      mixer = new BatchMixer(mixer.mixup(), alpha, mixer.classes());
      return this;
    }

    /** Sets the length of mixed labels. The default is the number of the stream's classes. */
    public Builder numClasses(int count) {
      mixer = new BatchMixer(mixer.mixup(), mixer.cutmix(), count);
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

    /** Limits its epochs to the samples with these numbers. */
    public Builder subset(long... samples) {
      BitSet chosen = new BitSet();
      for (long sample : samples) {
        if (sample < 0 || sample >= Integer.MAX_VALUE || chosen.get((int) sample)) {
          throw new IllegalArgumentException(
              "the subset has sample %d twice, or no stream has it. Leave it out"
                  .formatted(sample));
        }
        chosen.set((int) sample);
      }
      return choose(chosen, List.of());
    }

    /** Limits its epochs to the samples of these classes. */
    public Builder subset(String... classes) {
      return choose(new BitSet(), Stream.of(classes).distinct().sorted().toList());
    }

    private Builder choose(BitSet samples, List<String> names) {
      if (samples.isEmpty() && names.isEmpty()) {
        throw new IllegalArgumentException("the subset has no samples. Choose some");
      }
      subset = samples;
      classes = names;
      return this;
    }

    /**
     * Sets what happens in lockstep if the others are in the middle of an epoch. The default is to
     * wait.
     */
    public Builder join(Join join) {
      this.join = Objects.requireNonNull(join);
      return this;
    }

    /**
     * Sets how long to wait for the stream to appear (by default 3 seconds) and for a server that
     * has gone silent (by default 30; never under 1), for one that has died to return (by default
     * 10), and for another rank. It does not limit the wait for a batch.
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
      Padding padding = new Padding(Map.copyOf(padValues), padValue);
      return new BatchReader(
          new ReaderOptions(
              stream,
              batchSize,
              dropLast,
              fields,
              padding,
              offset,
              reorderSeed,
              join,
              Optional.ofNullable(timeout),
              group,
              rank,
              worldSize,
              subset,
              classes,
              mixer));
    }
  }
}
