package io.batchbus.serve;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.StreamFailedException;
import io.batchbus.pipeline.CatalogSource;
import io.batchbus.pipeline.SourceOptions;
import io.batchbus.pipeline.geometry.Size;
import io.batchbus.pipeline.media.Elements;
import io.batchbus.pipeline.recipe.BuiltIn;
import io.batchbus.pipeline.rows.CheckedRecipe;
import io.batchbus.protocol.Claim;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.server.Lobby;
import io.batchbus.server.Pipeline;
import io.batchbus.server.StreamServer;
import io.batchbus.server.StreamSettings;
import java.nio.file.Path;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.OptionalLong;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.Stream;

/**
 * Serves a folder, a manifest, tar shards or Parquet files from this process, as {@code batchbus
 * serve} does. The options have the meanings and the defaults of that command's.
 *
 * {@snippet :
 * try (BatchServer server = BatchServer.of("s3://bucket/train-{000..099}.tar", "train").start();
 *     BatchReader train = BatchReader.from("train").batchSize(64).open()) {
 *   fit(train);
 * }
 * }
 *
 * <p>It is faster with {@code --add-modules jdk.incubator.vector}.
 */
public final class BatchServer implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger("io.batchbus");
  private static final Duration NOTICE_DELAY = Duration.ofMillis(200);

  /** What is kept of the samples between epochs. */
  public enum Cache {
    OFF,
    RAW,
    DECODED
  }

  private final StreamServer server;
  private final List<String> classes;

  private BatchServer(StreamServer server, List<String> classes) {
    this.server = server;
    this.classes = classes;
    Thread.ofPlatform()
        .name("batchbus-notices")
        .daemon()
        .start(
            () -> {
              for (boolean runs = true; runs; server.takeNotices().forEach(BatchServer::warn)) {
                runs = server.awaitEnd(NOTICE_DELAY).isEmpty();
              }
            });
  }

  /** Starts to describe a stream of a path, a URL or a pattern of them. */
  public static Builder of(String source, String stream) {
    return new Builder(Objects.requireNonNull(source), StreamDirectory.checkName(stream));
  }

  /** Returns the names of the classes, in the order of their labels; none if they have no names. */
  public List<String> classes() {
    return classes;
  }

  /** Blocks until the stream is stopped or has served its epochs. Throws if it has failed. */
  public void await() {
    Frame.Closed ending = server.awaitEnd(ChronoUnit.MILLENNIA.getDuration()).orElseThrow();
    if (ending.failed()) {
      throw new StreamFailedException(ending.message());
    }
  }

  /** Stops the stream, and tells its readers. */
  @Override
  public void close() {
    server.close();
  }

  private static void warn(String message) {
    LOG.log(System.Logger.Level.WARNING, message);
  }

  /** The options of a server. */
  public static final class Builder {
    private final String source;
    private final String stream;
    private final SourceOptions options = new SourceOptions();
    private String named = BuiltIn.NAMES.getFirst();
    private Optional<Recipe> recipe = Optional.empty();
    private OptionalInt side = OptionalInt.empty();
    private Optional<ElementType> type = Optional.empty();
    private Optional<Boolean> shuffle = Optional.empty();
    private long seed = ThreadLocalRandom.current().nextInt(Integer.MAX_VALUE);
    private int threads = Runtime.getRuntime().availableProcessors();
    private int epochs;

    private Builder(String source, String stream) {
      this.source = source;
      this.stream = stream;
    }

    public Builder recipe(String name) {
      require(
          BuiltIn.NAMES.contains(name),
          "the recipe must be a Recipe, or one of " + BuiltIn.NAMES,
          name);
      named = name;
      recipe = Optional.empty();
      return this;
    }

    public Builder recipe(Recipe own) {
      recipe = Optional.of(own);
      return this;
    }

    /** Sets the side of a built-in recipe's images. */
    public Builder size(int pixels) {
      side = OptionalInt.of((int) within("the size", pixels, Size.MAX_SIDE));
      return this;
    }

    public Builder dtype(ElementType type) {
      require(Elements.TYPES.contains(type), "fields are float32, float16 or uint8", type);
      this.type = Optional.of(type);
      return this;
    }

    public Builder shuffle(boolean shuffle) {
      this.shuffle = Optional.of(shuffle);
      return this;
    }

    public Builder seed(long seed) {
      this.seed = seed;
      return this;
    }

    public Builder epochs(int epochs) {
      this.epochs = (int) within("the epochs", epochs, Integer.MAX_VALUE);
      return this;
    }

    public Builder threads(int threads) {
      this.threads = (int) within("the threads", threads, Pipeline.MAX_THREADS);
      return this;
    }

    public Builder fetchers(int fetchers) {
      options.fetchers =
          Optional.of((int) within("the fetchers", fetchers, SourceOptions.MAX_FETCHERS));
      return this;
    }

    public Builder classes(Path folderOrList) {
      options.classes = Optional.of(folderOrList);
      return this;
    }

    public Builder mediaColumn(String name) {
      options.mediaColumn = Optional.of(name);
      return this;
    }

    public Builder labelColumn(String name) {
      options.labelColumn = Optional.of(name);
      return this;
    }

    public Builder base(String folderOrUrl) {
      options.base = Optional.of(folderOrUrl);
      return this;
    }

    public Builder shuffleWindow(long bytes) {
      options.windowBytes = within("the window", bytes, Long.MAX_VALUE);
      return this;
    }

    public Builder cache(Cache cache) {
      options.cache = Optional.of(cache.name().toLowerCase(Locale.ROOT));
      return this;
    }

    public Builder cacheSize(long bytes) {
      options.cacheBytes = Optional.of(within("the cache's size", bytes, Long.MAX_VALUE));
      return this;
    }

    public Builder cacheDir(Path folder) {
      options.cacheFolder = Optional.of(folder);
      return this;
    }

    public Builder cacheInMemory(boolean inMemory) {
      options.cachesInMemory = Optional.of(inMemory);
      return this;
    }

    public Builder cacheMaxSide(int pixels) {
      options.maxSide = Optional.of((int) within("the side", pixels, Integer.MAX_VALUE));
      return this;
    }

    /** Lists the source, and returns once readers can attach. */
    public BatchServer start() {
      require(recipe.isEmpty() || side.isEmpty(), "a size is for built-in recipes", "for your own");
      CheckedRecipe steps =
          recipe.map(own -> own.as(type)).orElseGet(() -> CheckedRecipe.named(named, side, type));
      Claim claim =
          StreamDirectory.ofUser()
              .claim(stream)
              .orElseThrow(
                  () ->
                      new BatchbusException(
                          "stream \"%s\" is already running. Choose another name, or run: batchbus stop %1$s"
                              .formatted(stream)));
      try (Lobby lobby = Lobby.open(claim)) {

        CatalogSource samples = options.open(source, steps, BatchServer::warn);
        StreamSettings settings =
            new StreamSettings(
                shuffle.orElse(steps.augments()),
                false,
                seed,
                epochs,
                StreamSettings.DEFAULT_BUFFER,
                StreamSettings.DEFAULT_JOIN_WINDOW,
                StreamSettings.DEFAULT_STALL_TIMEOUT,
                OptionalLong.empty(),
                Optional.empty(),
                Optional.empty(),
                Optional.empty(),
                Stream.of(
                        List.of(new Frame.Setting("source", SourceOptions.shown(source))),
                        steps.settings(),
                        samples.settings())
                    .flatMap(List::stream)
                    .toList());
        Pipeline pipeline = new Pipeline(samples, threads, Pipeline.usualMaxSkipped(samples));
        return new BatchServer(StreamServer.start(lobby, pipeline, settings), samples.classes());
      } catch (RuntimeException | Error e) {
        claim.close();
        throw e;
      }
    }

    private static long within(String what, long value, long most) {
      require(value >= 1 && value <= most, "%s must be from 1 to %d".formatted(what, most), value);
      return value;
    }

    private static void require(boolean condition, String rule, Object value) {
      if (!condition) {
        throw new IllegalArgumentException(rule + ", not " + value);
      }
    }
  }
}
