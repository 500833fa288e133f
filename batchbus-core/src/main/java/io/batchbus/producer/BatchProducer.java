package io.batchbus.producer;

import io.batchbus.BatchbusException;
import io.batchbus.StreamClosedException;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.NameReservation;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.server.StreamServer;
import io.batchbus.server.source.ProducerSettings;
import io.batchbus.spec.StreamSettings;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Function;

/**
 * Serves batches as a stream, from this process: any iterable of them, of which each pass is an
 * epoch, or samples that can be fetched by number.
 *
 * {@snippet :
 * record Rows(SharedTensor image, long[] label) {}
 * Iterable<Rows> batches = load();
 * BatchProducer.of(batches, "train").serve(10);
 * }
 *
 * <p>A batch may hold {@link io.batchbus.reader.SharedTensor}s, arrays, numbers, strings and null,
 * and lists, maps and records of them. It is copied before the next one is asked for, and then
 * closed if it is {@link AutoCloseable}, as is each iterator.
 */
public final class BatchProducer {
  private static final Duration FAREWELL = Duration.ofSeconds(5);

  private final Loader loader;
  private final String name;
  private boolean splitRows = true;
  private boolean shuffle = true;
  private boolean lockstep;
  private long seed = ThreadLocalRandom.current().nextInt(Integer.MAX_VALUE);
  private OptionalLong samples = OptionalLong.empty();
  private int buffer = StreamSettings.DEFAULT_BUFFER;
  private double joinWindow = StreamSettings.DEFAULT_JOIN_WINDOW;
  private Duration stallTimeout = StreamSettings.DEFAULT_STALL_TIMEOUT;
  private OptionalLong memoryBytes = OptionalLong.empty();

  private BatchProducer(Loader loader, String name) {
    this.loader = loader;
    this.name = StreamDirectory.checkName(name);
  }

  /**
   * Starts to describe a stream of that name, whose readers move through each pass together.
   *
   * @throws BatchbusException if that is not a valid name
   */
  public static BatchProducer of(Iterable<?> batches, String stream) {
    return new BatchProducer(new Loader.Sequential(Objects.requireNonNull(batches)), stream);
  }

  /**
   * Starts to describe a stream of numbered samples, whose readers need not wait for each other.
   *
   * @param batchSize the most samples that are fetched at once, and the readers' default
   * @param fetch returns a batch with one row for each of those numbers, in their order
   * @throws IllegalArgumentException if the samples are not from 1 to 2^31 - 2, or the batch size
   *     is under 1
   * @throws BatchbusException if that is not a valid name
   */
  public static BatchProducer indexed(
      long samples, int batchSize, Function<List<Long>, ?> fetch, String stream) {
    require(
        samples >= 1 && samples < Integer.MAX_VALUE,
        "the samples must be from 1 to 2^31 - 2",
        samples);
    require(batchSize >= 1, "the batch size must be at least 1", batchSize);
    return new BatchProducer(
        new Loader.Indexed(samples, batchSize, Objects.requireNonNull(fetch)), stream);
  }

  /** Sets whether numbered samples come in a random order. By default they do. */
  public BatchProducer shuffle(boolean shuffle) {
    this.shuffle = shuffle;
    return this;
  }

  /** Fixes that order. The default is a random seed. */
  public BatchProducer seed(long seed) {
    this.seed = seed;
    return this;
  }

  /** Makes readers of numbered samples move together, as those of an iterable always do. */
  public BatchProducer lockstep(boolean lockstep) {
    this.lockstep = lockstep;
    return this;
  }

  /**
   * Sets whether readers may cut an iterable's batches that look like rows to their own size. By
   * default they may.
   */
  public BatchProducer splitRows(boolean splitRows) {
    this.splitRows = splitRows;
    return this;
  }

  /**
   * Tells readers how many rows an iterable will give, so that they know its length.
   *
   * @throws IllegalArgumentException if it is negative
   */
  public BatchProducer sampleCount(long samples) {
    require(samples >= 0, "the sample count must not be negative", samples);
    this.samples = OptionalLong.of(samples);
    return this;
  }

  /**
   * Sets how many batches are made ahead of the slowest reader. The default is 2.
   *
   * @throws IllegalArgumentException if it is not from 1 to 1,024
   */
  public BatchProducer buffer(int batches) {
    int most = StreamSettings.MAX_BUFFER;
    require(batches >= 1 && batches <= most, "the buffer must be from 1 to " + most, batches);
    buffer = batches;
    return this;
  }

  /**
   * Sets the share of an epoch in which a newcomer is replayed its start. The default is 0.02.
   *
   * @throws IllegalArgumentException if it is not from 0 to 1
   */
  public BatchProducer joinWindow(double share) {
    require(share >= 0 && share <= 1, "the join window must be from 0 to 1", share);
    joinWindow = share;
    return this;
  }

  /**
   * Sets the longest that one reader can hold up the others. The default is 60 seconds.
   *
   * @throws IllegalArgumentException if it is not from 100 ms to a year
   */
  public BatchProducer stallTimeout(Duration timeout) {
    require(
        timeout.compareTo(StreamSettings.MIN_TIMEOUT) >= 0
            && timeout.compareTo(StreamSettings.MAX_TIMEOUT) <= 0,
        "the stall time-out must be from 100 ms to a year",
        timeout);
    stallTimeout = timeout;
    return this;
  }

  /**
   * Limits the shared memory. The default is half of what is free, up to 16 GiB.
   *
   * @throws IllegalArgumentException if it is not positive
   */
  public BatchProducer memory(long bytes) {
    require(bytes > 0, "the memory must be over 0", bytes);
    memoryBytes = OptionalLong.of(bytes);
    return this;
  }

  /**
   * Serves on this thread until the stream is stopped or the thread is interrupted, and then
   * returns. An exception of your code reaches the readers, and is then thrown here.
   *
   * @throws BatchbusException if the name is taken, a batch cannot be shared, or the stream fails
   */
  public void serve() {
    host(0);
  }

  /**
   * Serves as {@link #serve()} does, and also returns once every reader has had that many epochs.
   *
   * @throws IllegalArgumentException if it is under 1
   * @throws BatchbusException if the name is taken, a batch cannot be shared, or the stream fails
   */
  public void serve(int epochs) {
    require(epochs >= 1, "the epochs must be at least 1", epochs);
    host(epochs);
  }

  private void host(int epochs) {
    StreamDirectory directory = StreamDirectory.ofUser();
    try (NameReservation reservation = directory.reservation(name).orElseThrow(this::taken);
        StreamServer server =
            StreamServer.start(
                reservation,
                new ProducerSettings(epochInfo(), 1, false, false, false),
                settings(epochs));
        BlockWriter writer = new BlockWriter(directory, name)) {
      try {
        loader.serve(writer);
      } catch (RuntimeException | Error e) {
        boolean interrupted = Thread.interrupted();
        writer.quit(!interrupted, interrupted ? "was stopped by its producer" : describe(e));
        boolean failed = server.awaitEnd(FAREWELL).map(Frame.Closed::failed).orElse(true);
        if (interrupted) {
          Thread.currentThread().interrupt();
        } else if (failed || !(e instanceof StreamClosedException)) {
          throw e;
        }
      }
    }
  }

  private static String describe(Throwable failure) {
    if (failure instanceof BatchbusException) {
      return String.valueOf(failure.getMessage());
    }
    StringWriter trace = new StringWriter();
    failure.printStackTrace(new PrintWriter(trace));
    return "its loader threw " + trace.toString().replace("\t", "  ").strip();
  }

  private BatchbusException taken() {
    return new BatchbusException(
        "stream \"%s\" is already running. Choose another name, or run: batchbus stop %1$s"
            .formatted(name));
  }

  private EpochInfo epochInfo() {
    return switch (loader) {
      case Loader.Sequential(Iterable<?> batches) -> {
        OptionalLong count =
            batches instanceof Collection<?> all
                ? OptionalLong.of(all.size())
                : OptionalLong.empty();
        yield new EpochInfo(true, false, splitRows, samples, count, 0, false, "sequential");
      }
      case Loader.Indexed(long size, int batchSize, var _) ->
          new EpochInfo(
              false,
              shuffle,
              true,
              OptionalLong.of(size),
              OptionalLong.empty(),
              batchSize,
              false,
              size + " samples");
    };
  }

  private StreamSettings settings(int epochs) {
    return new StreamSettings(
        epochInfo().shuffled(),
        lockstep,
        seed,
        epochs,
        buffer,
        joinWindow,
        stallTimeout,
        memoryBytes,
        Optional.empty(),
        Optional.empty(),
        Optional.empty(),
        List.of(new Frame.Setting("source", "a Java producer")));
  }

  private static void require(boolean condition, String rule, Object value) {
    if (!condition) {
      throw new IllegalArgumentException(rule + ", not " + value);
    }
  }
}
