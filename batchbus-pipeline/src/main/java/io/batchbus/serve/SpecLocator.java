package io.batchbus.serve;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.LocalStream;
import io.batchbus.pipeline.StreamNames;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.pipeline.storage.Patterns;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.NameReservation;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.reader.StreamLocator;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Finds the running stream that serves a spec, or starts it in this JVM.
 *
 * <p>Such a stream must not keep the JVM alive for other jobs' sake, so its threads are daemons.
 * When the JVM ends, the other jobs see a server that has died. One of them starts it again, and
 * all finish their epochs there.
 */
final class SpecLocator implements StreamLocator {
  private final Supplier<StreamSpec> specs;
  private final StreamSpec first;
  private final boolean isShared;

  /** Each call of the supplier reads the recipe, models, classes and weights again. */
  SpecLocator(Supplier<StreamSpec> specs, boolean isShared) {
    this.specs = specs;
    this.isShared = isShared;
    first = specs.get();
  }

  /** Resolves the links in the folders of a source's patterns too, as Python's load does. */
  static String resolveLinks(String source) {
    String absolute = Locations.absolute(source);
    return Files.exists(Path.of(absolute))
        ? absolute
        : Patterns.parts(absolute).stream()
            .map(
                part ->
                    Storage.isRemote(part) || part.isEmpty()
                        ? part
                        : resolveLinks(Path.of(part)).toString())
            .collect(Collectors.joining("::"));
  }

  private static Path resolveLinks(Path path) {
    return Files.exists(path)
        ? Path.of(Locations.absolute(path.toString()))
        : resolveLinks(Objects.requireNonNull(path.getParent())).resolve(path.getFileName());
  }

  @Override
  public String locate() {
    StreamSpec spec = specs.get();
    List<Frame.Difference> changes = first.differencesFrom(spec);
    if (!changes.isEmpty()) {
      throw new BatchbusException(
          "the file of the stream's %s has changed since load() was called. Put it back, or call load() again"
              .formatted(changes.getFirst().name()));
    }
    // A seeded job's own readers of two recipes would change each other's order from run to run.
    boolean isSeeded = spec.options().isGiven(Option.SEED);
    long own = ProcessHandle.current().pid();
    Optional<String> added =
        isShared
            ? StreamNames.addToRunning(spec, pid -> !isSeeded || pid != own)
            : Optional.empty();
    return added.orElseGet(() -> findOrStart(spec));
  }

  private String findOrStart(StreamSpec spec) {
    return switch (StreamNames.claimFirst(names(spec), spec)) {
      case StreamNames.Taken taken -> taken.name();
      case StreamNames.Reserved(NameReservation reservation) -> start(reservation, spec);
    };
  }

  private Stream<String> names(StreamSpec spec) {
    if (!isShared) {
      String random = HexFormat.of().toHexDigits(ThreadLocalRandom.current().nextLong(), 12);
      return Stream.of(StreamNames.label(spec.source()) + "@" + random);
    }
    // An earlier version's name may be free again, while the current one runs under a later name.
    StreamDirectory directory = StreamDirectory.ofUser();
    return Stream.concat(
        StreamNames.forLoad(spec).filter(directory::isRunning), StreamNames.forLoad(spec));
  }

  @Override
  public OptionalLong firstPass() {
    if (first.options().isGiven(Option.RANKS)) {
      return OptionalLong.empty(); // The nodes of a job must stay at the same pass.
    }
    boolean isSeeded = first.options().isGiven(Option.SEED);
    return OptionalLong.of(isSeeded ? 0 : ThreadLocalRandom.current().nextInt(Integer.MAX_VALUE));
  }

  @Override
  public boolean isShared() {
    return isShared;
  }

  private static String start(NameReservation reservation, StreamSpec spec) {
    CompletableFuture<String> started = new CompletableFuture<>();
    // The server's threads are daemons because this one creates them.
    Thread.ofPlatform()
        .name("batchbus-load")
        .daemon()
        .start(() -> serve(reservation, spec, started));
    try {
      return started.join();
    } catch (CompletionException e) {
      throw e.getCause() instanceof RuntimeException cause ? cause : e;
    }
  }

  private static void serve(
      NameReservation reservation, StreamSpec spec, CompletableFuture<String> started) {
    // Later warnings reach this JVM through its readers.
    try (LocalStream stream =
        LocalStream.start(
            reservation,
            spec,
            warning -> {
              if (!started.isDone()) {
                BatchServer.warn(warning);
              }
            })) {
      Thread hook = new Thread(stream::abandon);
      // Stopping between two steps of the server leaves all ranks of a group with the same blocks.
      unlessShuttingDown(() -> Runtime.getRuntime().addShutdownHook(hook));
      started.complete(reservation.name());
      stream.awaitAll();
      unlessShuttingDown(() -> Runtime.getRuntime().removeShutdownHook(hook));
    } catch (RuntimeException | Error e) {
      started.completeExceptionally(e);
    }
  }

  private static void unlessShuttingDown(Runnable changeHooks) {
    try {
      changeHooks.run();
    } catch (IllegalStateException _) {
      // The job is reading in a shutdown hook of its own. Its stream lasts until the JVM halts.
    }
  }
}
