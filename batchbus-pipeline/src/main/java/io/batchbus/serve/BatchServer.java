package io.batchbus.serve;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.StreamFailedException;
import io.batchbus.pipeline.LocalStream;
import io.batchbus.pipeline.StreamNames;
import io.batchbus.pipeline.recipe.BuiltInRecipes;
import io.batchbus.pipeline.spec.Mixtures;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.pipeline.spec.StreamOptions;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.pipeline.spec.Weights;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.reader.BatchReader;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.DoubleStream;
import java.util.stream.Stream;

/**
 * Serves a folder, a manifest, tar shards, Parquet or Arrow from this process, as {@code batchbus
 * serve} does. Any thread may use it. It keeps the JVM alive until the stream ends.
 *
 * {@snippet :
 * try (BatchServer server = BatchServer.of("s3://bucket/train-{000..099}.tar", "train").start();
 *     BatchReader train = BatchReader.from("train").batchSize(64).open()) {
 *   fit(train);
 * }
 * }
 *
 * <p>{@link Builder#load()} instead shares one unnamed stream between all jobs that ask for the
 * same. Spectrograms are faster with {@code --add-modules jdk.incubator.vector}. Warnings go to the
 * {@link System.Logger} named {@code io.batchbus}.
 */
public final class BatchServer implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger("io.batchbus");
  private static final Duration NOTICE_DELAY = Duration.ofMillis(200);

  /** What is kept of the samples between epochs: nothing, their stored bytes, or their pixels. */
  public enum Cache {
    OFF,
    RAW,
    DECODED
  }

  /** Whether nobody waits for a slower consumer, or all stay within the buffer of each other. */
  public enum Pace {
    FREE,
    LOCKSTEP
  }

  /** Whether a bad file is skipped with a warning, or fails the stream. */
  public enum OnError {
    SKIP,
    FAIL
  }

  private final String name;
  private final LocalStream stream;

  private BatchServer(String name, LocalStream stream) {
    this.name = name;
    this.stream = stream;
    Thread.ofPlatform().name("batchbus-notices").daemon().start(this::logUntilEnd);
  }

  private void logUntilEnd() {
    try (stream) {
      for (boolean runs = true; runs; stream.server().takeNotices().forEach(BatchServer::warn)) {
        runs = stream.server().awaitEnd(NOTICE_DELAY).isEmpty();
      }
    }
  }

  /** Starts to describe a stream of a path, a URL or a pattern of them, named after that source. */
  public static Builder of(String source) {
    return new Builder(Objects.requireNonNull(source), Optional.empty());
  }

  /**
   * Starts to describe a stream with a name of up to 64 letters, digits and {@code . _ -}.
   *
   * @throws BatchbusException if that is not a valid name
   */
  public static Builder of(String source, String stream) {
    return new Builder(
        Objects.requireNonNull(source), Optional.of(StreamDirectory.checkName(stream)));
  }

  /** Returns the name by which readers attach. */
  public String name() {
    return name;
  }

  /** Returns the names of the classes, in the order of their labels; none if they have no names. */
  public List<String> classes() {
    return stream.source().classes();
  }

  /**
   * Blocks until the stream is stopped, has served its epochs, or has been idle for its time-out.
   *
   * @throws StreamFailedException if the stream has failed
   * @throws BatchbusException if this thread is interrupted
   */
  public void await() {
    Frame.Closed ending =
        stream.server().awaitEnd(ChronoUnit.MILLENNIA.getDuration()).orElseThrow();
    if (ending.failed()) {
      throw new StreamFailedException(ending.message());
    }
  }

  /** Stops the stream. Its readers get a {@link io.batchbus.StreamClosedException}. */
  @Override
  public void close() {
    stream.close();
  }

  static void warn(String message) {
    LOG.log(System.Logger.Level.WARNING, message);
  }

  /**
   * The options of {@code batchbus serve}, with the same meanings, defaults and limits. A method
   * throws {@link IllegalArgumentException} for a value outside those limits, and names the option
   * as the command line does. A builder is for one thread.
   */
  public static final class Builder extends SourceOptions<Builder> {
    private final String source;
    private final Optional<String> name;
    private final List<String> mixed = new ArrayList<>();
    private Optional<Recipe> recipe = Optional.empty();

    private Builder(String source, Optional<String> name) {
      this.source = source;
      this.name = name;
    }

    /** Chooses imagenet-train (the default), imagenet-eval, cifar-train or cifar-eval. */
    public Builder recipe(String name) {
      if (!BuiltInRecipes.NAMES.contains(name)) {
        throw new IllegalArgumentException(
            "the recipe must be a Recipe, or one of %s, not %s"
                .formatted(BuiltInRecipes.NAMES, name));
      }
      recipe = Optional.empty();
      return set(Option.RECIPE, name);
    }

    /** Chooses a recipe of your own. */
    public Builder recipe(Recipe own) {
      recipe = Optional.of(own);
      return this;
    }

    /** Sets the side of a built-in recipe's images. The default is 224, or 32 for cifar. */
    public Builder size(int pixels) {
      return set(Option.SIZE, pixels);
    }

    /** Overrides the recipe's type with float32, float16, or uint8, which is not normalised. */
    public Builder dtype(ElementType type) {
      return set(Option.DTYPE, type);
    }

    /** Sets whether epochs are shuffled. By default they are if the recipe has random steps. */
    public Builder shuffle(boolean shuffle) {
      return set(Option.SHUFFLE, shuffle);
    }

    /** Fixes the order and the augmentation. The default is a random seed. */
    public Builder seed(long seed) {
      return set(Option.SEED, seed);
    }

    /** Gives each consumer that many epochs, and then ends. By default there is no limit. */
    public Builder epochs(int epochs) {
      return set(Option.EPOCHS, epochs);
    }

    /** Sets the number of decoding threads. The default is one for each core. */
    public Builder threads(int threads) {
      return set(Option.THREADS, threads);
    }

    /** Sets how many reads are made at once. The default depends on the storage. */
    public Builder fetchers(int fetchers) {
      return set(Option.FETCHERS, fetchers);
    }

    /**
     * Makes batches of like samples, by a length such as {@code audio_length}, or by {@code
     * aspect_ratio}.
     */
    public Builder bucketBy(String field) {
      return set(Option.BUCKET_BY, field);
    }

    /** Sets what a bad file does. By default it is skipped. */
    public Builder onError(OnError action) {
      return set(Option.ON_ERROR, action.name().toLowerCase(Locale.ROOT));
    }

    /** Fails the stream after more bad files. The default is 1% of all, and at least 100. */
    public Builder maxSkipped(int files) {
      return set(Option.MAX_SKIPPED, files);
    }

    /** Draws each epoch with replacement, by a text file with one number for each sample. */
    public Builder weights(Path file) {
      options.remove(Option.WEIGHT_VALUES);
      return set(Option.WEIGHTS, file);
    }

    /** Draws each epoch with replacement, by a copy of these weights, one for each sample. */
    public Builder weights(double[] weights) {
      options.remove(Option.WEIGHTS);
      return set(Option.WEIGHT_VALUES, Weights.encode(weights));
    }

    /** Draws each epoch with replacement, and every class equally often. */
    public Builder balanceClasses(boolean balance) {
      return set(Option.BALANCE_CLASSES, balance);
    }

    /** Mixes a further source in. Readers choose their shares, unless {@link #shares} does. */
    public Builder mix(String other) {
      mixed.add(Objects.requireNonNull(other));
      return this;
    }

    /**
     * Sets how much of an epoch comes from each source of a mixture. The default is by their sizes.
     */
    public Builder shares(double... shares) {
      return set(
          Option.SHARES,
          DoubleStream.of(shares).mapToObj(String::valueOf).collect(Collectors.joining(",")));
    }

    /** Sets the samples in an epoch of a mixture. The default is those of all its sources. */
    public Builder epochLength(int samples) {
      return set(Option.EPOCH_LENGTH, samples);
    }

    /** Looks for new files, rows or shards before each epoch. */
    public Builder rescan(boolean rescan) {
      return set(Option.RESCAN, rescan);
    }

    /** Ends the stream after that long without a consumer. */
    public Builder idleTimeout(Duration time) {
      return set(Option.IDLE_TIMEOUT, time.toMillis() + "ms");
    }

    /** Sets whether consumers wait for each other. The default is the free pace. */
    public Builder pace(Pace pace) {
      return set(Option.PACE, pace.name().toLowerCase(Locale.ROOT));
    }

    /** Sets how many batches are prepared ahead of a consumer. The default is 2. */
    public Builder buffer(int batches) {
      return set(Option.BUFFER, batches);
    }

    /** Sets the first part of an epoch, in lockstep, in which a newcomer is replayed its start. */
    public Builder joinWindow(double share) {
      return set(Option.JOIN_WINDOW, BigDecimal.valueOf(share).toPlainString());
    }

    /** Sets how long a failing store, or in lockstep one consumer, can hold the stream up. */
    public Builder stallTimeout(Duration time) {
      return set(Option.STALL_TIMEOUT, time.toMillis() + "ms");
    }

    /** Limits the pool of batches. The default is half of the free memory, up to 16G. */
    public Builder memory(long bytes) {
      return set(Option.MEMORY, bytes);
    }

    /** Uploads each batch once to a GPU, such as {@code cuda:0}. It needs batchbus-cuda. */
    public Builder device(String gpu) {
      return set(Option.DEVICE, gpu);
    }

    /** Serves this node's ranks, from first to last inclusive, of a job on several nodes. */
    public Builder ranks(int first, int last, int worldSize) {
      return set(Option.RANKS, first + "-" + last + "/" + worldSize);
    }

    /** With ranks and peers, gives each node the samples of a global batch that it caches. */
    public Builder locality(boolean local) {
      return set(Option.LOCALITY, local);
    }

    /** Takes calls from remote workers or peers at that address. It needs batchbus-cluster. */
    public Builder listen(String hostAndPort) {
      return set(Option.LISTEN, hostAndPort);
    }

    /** Names all nodes of a partitioned cache, this one too. It needs batchbus-cluster. */
    public Builder peers(String... hostsAndPorts) {
      return set(Option.PEERS, String.join(",", hostsAndPorts));
    }

    /** Sets how many threads of remote workers to keep busy. */
    public Builder remoteThreads(int threads) {
      return set(Option.REMOTE_THREADS, threads);
    }

    /** Reads the secret of all nodes from that file, instead of {@code BATCHBUS_TOKEN}. */
    public Builder tokenFile(Path file) {
      return set(Option.TOKEN_FILE, file);
    }

    /** Encrypts the network with that folder's ca.crt, tls.crt and tls.key. */
    public Builder tls(Path folder) {
      return set(Option.TLS, folder);
    }

    @Override
    Builder self() {
      return this;
    }

    /**
     * Lists the source, and returns once readers can attach.
     *
     * @throws IllegalArgumentException if options contradict each other
     * @throws BatchbusException if the name is taken, a module is missing, or the source or another
     *     file cannot be used
     */
    public BatchServer start() {
      Map<Option, String> given = new EnumMap<>(options);
      StreamSpec spec = spec(whole(given), given, recipe);
      String stream = name.orElseGet(() -> StreamNames.byDefault(source));
      return new BatchServer(
          stream, LocalStream.start(StreamNames.reserve(stream), spec, BatchServer::warn));
    }

    /**
     * Returns the builder of a reader that starts this stream or attaches to it, as Python's {@code
     * batchbus.load} does. Jobs in either language share one stream if their options agree and the
     * source has not changed. A recipe with a {@link Transform} is never shared.
     *
     * {@snippet :
     * BatchReader train = BatchServer.of("./photos").size(160).load().batchSize(64).open();
     * }
     *
     * <p>A stream that the reader starts runs in this JVM, and ends 10 seconds after its last
     * consumer has left. It does not keep the JVM alive. If the JVM ends first, another job that
     * has loaded the stream starts it again, and each job still gets every sample of its epoch
     * once. Errors of the source are thrown when the reader opens.
     *
     * @throws IllegalStateException if the stream was given a name
     * @throws IllegalArgumentException if options contradict each other
     * @throws BatchbusException if the recipe, the classes or the weights cannot be read
     */
    public BatchReader.Builder load() {
      if (name.isPresent()) {
        throw new IllegalStateException(
            "load() names the stream itself. Use BatchServer.of(source)");
      }
      Map<Option, String> given = new EnumMap<>(options);
      given.put(Option.ON_DEMAND, "true");
      given.putIfAbsent(Option.IDLE_TIMEOUT, "10s");
      given.computeIfPresent(Option.BASE, (_, base) -> SpecLocator.resolveLinks(base));
      Optional<Recipe> own = recipe;
      boolean isShared = own.map(each -> each.addTo(given)).orElse(true);
      String real = SpecLocator.resolveLinks(whole(given));
      // They are the reader's, so that jobs with other shares find the same stream.
      Frame.Mixing mixing = new StreamOptions(given, new OptionErrors()).mixing();
      given.keySet().removeAll(List.of(Option.SHARES, Option.EPOCH_LENGTH));
      BatchReader.Builder reader =
          BatchReader.from(new SpecLocator(() -> spec(real, given, own), isShared))
              .shares(mixing.shares().stream().mapToDouble(share -> share).toArray());
      return mixing.epochLength() > 0 ? reader.epochLength(mixing.epochLength()) : reader;
    }

    private String whole(Map<Option, String> given) {
      return mixed.isEmpty()
          ? source
          : Mixtures.join(Stream.concat(Stream.of(source), mixed.stream()).toList(), given);
    }

    private static StreamSpec spec(
        String source, Map<Option, String> given, Optional<Recipe> recipe) {
      return recipe
          .map(own -> StreamSpec.of(source, given, own::as))
          .orElseGet(() -> StreamSpec.of(source, given, new OptionErrors()));
    }
  }
}
