package io.batchbus.serve;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.StreamFailedException;
import io.batchbus.pipeline.ListedStream;
import io.batchbus.pipeline.recipe.BuiltInRecipes;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.NameReservation;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.server.StreamServer;
import io.batchbus.server.connection.StartupResponder;
import java.nio.file.Path;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.EnumMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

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
    private final Map<Option, String> options = new EnumMap<>(Option.class);
    private Optional<Recipe> recipe = Optional.empty();

    private Builder(String source, String stream) {
      this.source = source;
      this.stream = stream;
    }

    public Builder recipe(String name) {
      if (!BuiltInRecipes.NAMES.contains(name)) {
        throw new IllegalArgumentException(
            "the recipe must be a Recipe, or one of %s, not %s"
                .formatted(BuiltInRecipes.NAMES, name));
      }
      recipe = Optional.empty();
      return set(Option.RECIPE, name);
    }

    public Builder recipe(Recipe own) {
      recipe = Optional.of(own);
      return this;
    }

    /** Sets the side of a built-in recipe's images. */
    public Builder size(int pixels) {
      return set(Option.SIZE, pixels);
    }

    public Builder dtype(ElementType type) {
      return set(Option.DTYPE, type);
    }

    public Builder shuffle(boolean shuffle) {
      return set(Option.SHUFFLE, shuffle);
    }

    public Builder seed(long seed) {
      return set(Option.SEED, seed);
    }

    public Builder epochs(int epochs) {
      return set(Option.EPOCHS, epochs);
    }

    public Builder threads(int threads) {
      return set(Option.THREADS, threads);
    }

    public Builder fetchers(int fetchers) {
      return set(Option.FETCHERS, fetchers);
    }

    public Builder classes(Path folderOrList) {
      return set(Option.CLASSES, folderOrList);
    }

    public Builder mediaColumn(String name) {
      return set(Option.MEDIA_COLUMN, name);
    }

    public Builder labelColumn(String name) {
      return set(Option.LABEL_COLUMN, name);
    }

    public Builder base(String folderOrUrl) {
      return set(Option.BASE, folderOrUrl);
    }

    public Builder shuffleWindow(long bytes) {
      return set(Option.SHUFFLE_WINDOW, bytes);
    }

    public Builder cache(Cache cache) {
      return set(Option.CACHE, cache.name().toLowerCase(Locale.ROOT));
    }

    public Builder cacheSize(long bytes) {
      return set(Option.CACHE_SIZE, bytes);
    }

    public Builder cacheDir(Path folder) {
      return set(Option.CACHE_DIR, folder);
    }

    public Builder cacheInMemory(boolean inMemory) {
      return set(Option.CACHE_IN, inMemory ? "memory" : "disk");
    }

    public Builder cacheMaxSide(int pixels) {
      return set(Option.CACHE_MAX_SIDE, pixels);
    }

    private Builder set(Option option, Object value) {
      var _ = option.parse(value.toString()); // So that a mistake is thrown where it is made.
      options.put(option, value.toString());
      return this;
    }

    /** Lists the source, and returns once readers can attach. */
    public BatchServer start() {
      StreamSpec spec =
          recipe
              .map(own -> StreamSpec.of(source, options, own::as))
              .orElseGet(() -> StreamSpec.of(source, options, new OptionErrors()));
      NameReservation reservation =
          StreamDirectory.ofUser()
              .reservation(stream)
              .orElseThrow(
                  () ->
                      new BatchbusException(
                          "stream \"%s\" is already running. Choose another name, or run: batchbus stop %1$s"
                              .formatted(stream)));
      try (StartupResponder responder = StartupResponder.open(reservation)) {
        ListedStream listed = ListedStream.list(spec, Optional.empty(), BatchServer::warn);
        return new BatchServer(
            listed.serve(responder, Optional.empty(), Optional.empty()), listed.source().classes());
      } catch (RuntimeException | Error e) {
        reservation.close();
        throw e;
      }
    }
  }
}
