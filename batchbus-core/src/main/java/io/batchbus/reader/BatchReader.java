package io.batchbus.reader;

import io.batchbus.BatchbusException;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Selection;
import io.batchbus.protocol.StreamDirectory;
import java.time.Duration;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.stream.DoubleStream;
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
  private final EpochReader epochs;

  private BatchReader(ReaderOptions options) {
    epochs = new EpochReader(options);
  }

  /**
   * Starts to describe a reader of the stream with that name.
   *
   * @throws BatchbusException if that is not a valid name
   */
  public static Builder from(String stream) {
    return new Builder(StreamDirectory.checkName(stream), Optional.empty());
  }

  /** Starts to describe a reader of the stream that the locator finds. */
  public static Builder from(StreamLocator locator) {
    return new Builder("", Optional.of(locator));
  }

  /** Returns the samples in an epoch, if its producer tells. It falls as bad ones become known. */
  public OptionalLong sampleCount() {
    return epochs.sampleCount();
  }

  /** Returns the batches in an epoch, if that follows from what its producer tells. */
  public OptionalLong batchCount() {
    return epochs.batchCount();
  }

  /** Returns the fields that label each pixel. A field that is merely called mask is not one. */
  public List<String> maskFields() {
    return epochs.maskFields();
  }

  /**
   * Returns the batches of the next epoch. The caller must close each of them. The iterator's
   * methods wait for the stream, and throw:
   *
   * <ul>
   *   <li>{@link io.batchbus.StreamClosedException} if it was stopped or has served its epochs, or
   *       another thread closes this reader;
   *   <li>{@link io.batchbus.StreamFailedException} if it has failed, is frozen, or has died for
   *       good;
   *   <li>{@link io.batchbus.FellBehindException} if this reader has stalled a sequential source;
   *   <li>{@link IllegalStateException} if this reader is closed, or a later pass has started.
   * </ul>
   */
  @Override
  public Iterator<SharedBatch> iterator() {
    return epochs.iterator();
  }

  /**
   * Asks the server for the stream's current figures. Any thread may call it.
   *
   * @throws BatchbusException if the stream has ended, or its server does not answer
   */
  public StreamStats stats() {
    return epochs.stats();
  }

  /** Returns its place after the batches that it has handed over, as JSON that Python reads too. */
  public String state() {
    return epochs.state();
  }

  /**
   * Makes the next pass the rest of that state's epoch, at this reader's batch size.
   *
   * @throws BatchbusException if that is no state, or is the state of another source
   */
  public void restore(String state) {
    epochs.restore(state);
  }

  /**
   * From the next epoch on, reads only the samples with these numbers. Other readers do not notice.
   *
   * @throws IllegalArgumentException if there are none, or one is negative or repeated
   * @throws BatchbusException if the stream lacks one
   */
  public void setSubset(long... samples) {
    epochs.select(old -> Selections.withSamples(old, samples));
  }

  /**
   * From the next epoch on, reads only the samples of these classes.
   *
   * @throws BatchbusException if the stream lacks one
   */
  public void setSubset(String... classes) {
    epochs.select(old -> Selections.withClasses(old, classes));
  }

  /**
   * From the next epoch on, draws as many samples as the subset has, with replacement. It takes a
   * weight for each sample of the source, also under a subset.
   *
   * @throws IllegalArgumentException if one is negative or not finite, or all are 0
   * @throws BatchbusException if they are too many or too few, or leave the subset nothing
   */
  public void setWeights(double... weights) {
    epochs.select(old -> Selections.withWeights(old, weights));
  }

  /** From the next epoch on, reads all samples of the source, without weights of its own. */
  public void clearSelection() {
    epochs.select(_ -> Selection.ALL);
  }

  /** Starts to describe when a source that grows gets a new training set. */
  public Triggers triggers() {
    return new Triggers(epochs);
  }

  /** Returns the sources of a mixture, in the order of the field {@code source}; otherwise none. */
  public List<String> sources() {
    return epochs.sources();
  }

  /** Leaves the stream. Batches that are still open stay valid. Closing again does nothing. */
  @Override
  public void close() {
    epochs.close();
  }

  /** The options of a reader. A builder is for one thread, and may open several readers. */
  public static final class Builder {
    private final String stream;
    private final Optional<StreamLocator> locator;
    private final Map<String, Double> padValues = new HashMap<>();
    private Optional<Double> padValue = Optional.empty();
    private int batchSize;
    private int offset;
    private long reorderSeed;
    private String group = "";
    private int rank;
    private int worldSize = 1;
    private Selection selection = Selection.ALL;
    private Frame.Mixing mixing = Frame.Mixing.NONE;
    private boolean dropLast;
    private BatchMixer mixer = new BatchMixer(0, 0, 0);
    private List<String> fields = List.of();
    private Join join = Join.WAIT;
    private @Nullable Duration timeout;

    private Builder(String stream, Optional<StreamLocator> locator) {
      this.locator = locator;
      this.stream = stream;
    }

    /**
     * Sets the rows in a batch. By default they are the producer's batches, or else 1.
     *
     * @throws IllegalArgumentException if it is under 1
     */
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
     *
     * @throws IllegalArgumentException if there are none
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

    /**
     * Blends rows by a share from Beta(alpha, alpha). The labels become probabilities.
     *
     * @throws IllegalArgumentException if alpha is negative or not finite
     */
    public Builder mixup(double alpha) {
      mixer = new BatchMixer(alpha, mixer.cutmix(), mixer.classes());
      return this;
    }

    /**
     * Pastes rectangles between rows. With {@link #mixup} too, each batch gets one of the two.
     *
     * @throws IllegalArgumentException if alpha is negative or not finite
     */
    public Builder cutmix(double alpha) {
      mixer = new BatchMixer(mixer.mixup(), alpha, mixer.classes());
      return this;
    }

    /**
     * Sets the length of mixed labels. The default is the number of the stream's classes.
     *
     * @throws IllegalArgumentException if it is negative
     */
    public Builder numClasses(int count) {
      mixer = new BatchMixer(mixer.mixup(), mixer.cutmix(), count);
      return this;
    }

    /**
     * Moves that many rows from the start of each epoch to its end.
     *
     * @throws IllegalArgumentException if it is negative
     */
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

    /**
     * Makes this one rank of a data-parallel job, whose ranks divide each epoch between them.
     *
     * @throws IllegalArgumentException if the name is empty, or the rank is not from 0 to under the
     *     world size
     */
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

    /**
     * Limits its epochs to the samples with these numbers.
     *
     * @throws IllegalArgumentException if there are none, or one is negative, too large for any
     *     stream, or repeated
     */
    public Builder subset(long... samples) {
      selection = Selections.withSamples(selection, samples);
      return this;
    }

    /**
     * Limits its epochs to the samples of these classes.
     *
     * @throws IllegalArgumentException if there are none
     */
    public Builder subset(String... classes) {
      selection = Selections.withClasses(selection, classes);
      return this;
    }

    /**
     * Sets how much of its epochs comes from each source of a mixture. The default is the stream's.
     */
    public Builder shares(double... shares) {
      mixing = new Frame.Mixing(DoubleStream.of(shares).boxed().toList(), mixing.epochLength());
      return this;
    }

    /**
     * Sets the samples in an epoch of a mixture. The default is the stream's, or else all of its
     * sources'.
     *
     * @throws IllegalArgumentException if it is under 1
     */
    public Builder epochLength(int samples) {
      if (samples < 1) {
        throw new IllegalArgumentException("an epoch's length must be at least 1, not " + samples);
      }
      mixing = new Frame.Mixing(mixing.shares(), samples);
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
     *
     * @throws IllegalArgumentException if it is negative
     */
    public Builder timeout(Duration timeout) {
      if (timeout.isNegative()) {
        throw new IllegalArgumentException("the timeout must not be negative: " + timeout);
      }
      this.timeout = timeout;
      return this;
    }

    /**
     * Attaches to the stream, and waits while its server lists the source. The caller must close
     * the reader.
     *
     * @throws io.batchbus.StreamNotFoundException if the stream does not appear within the time-out
     * @throws BatchbusException if the stream cannot give what the options ask for, has ended, or
     *     cannot be started by {@code load()}
     * @throws IllegalStateException if it is in a group, and {@code load()} cannot share its stream
     */
    public BatchReader open() {
      if (worldSize > 1 && locator.filter(own -> !own.isShared()).isPresent()) {
        throw new IllegalStateException(
            "load() does not share a recipe with a Transform, and a group needs one stream. Call"
                + " start() on one rank, and attach all ranks by the stream's name");
      }
      Padding padding = new Padding(Map.copyOf(padValues), padValue);
      return new BatchReader(
          new ReaderOptions(
              stream,
              locator,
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
              selection,
              mixing,
              mixer));
    }
  }
}
