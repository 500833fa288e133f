package io.batchbus.pipeline.source.catalog;

import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.cache.CacheFolder;
import io.batchbus.pipeline.cache.Peers;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileStamp;
import io.batchbus.pipeline.storage.Storage;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/**
 * What listing a source takes.
 *
 * @param raw gets the samples that listing has to read anyway
 * @param classes the names that give the labels, if they are not the source's own
 * @param pieceBytes how much of a remote shard is read at once
 */
public record ListingContext(
    MediaType mediaType,
    Storage storage,
    CacheFolder disk,
    Supplier<Optional<Cache>> raw,
    Optional<List<String>> classes,
    Optional<String> mediaColumn,
    Optional<String> labelColumn,
    long pieceBytes,
    Optional<Peers> peers,
    Consumer<String> warn) {
  private static final int AT_ONCE = 16;

  /** Returns the kept index of that version of a file, or else makes and keeps it. */
  public ColumnTable indexOf(Blob file, String variant, Supplier<ColumnTable> factory) {
    String name = Blob.lasting(file.name()) + "\0" + variant;
    String version = FileStamp.versionOf(file);
    return disk.listing(name, version)
        .or(() -> savedBySizeAndDate(name, file))
        .map(ColumnTable::of)
        .orElseGet(
            () -> {
              ColumnTable index = factory.get();
              disk.saveListing(name, version, index.toBytes());
              return index;
            });
  }

  /** Such an index holds for a file that nobody has touched since it was kept. */
  private Optional<ByteBuffer> savedBySizeAndDate(String name, Blob file) {
    return disk.listingSavedAt(name)
        .filter(
            time ->
                !Storage.isRemote(file.name())
                    && FileStamp.isSettledBefore(Path.of(file.name()), time))
        .flatMap(_ -> disk.listing(name, file.version()));
  }

  /**
   * Returns the index of each file, for files that must be read through for it. Among peers, the
   * file's number is its home: only its holder reads it, and the others ask for the index.
   */
  public List<ColumnTable> indexesOf(
      List<Blob> files, String variant, BiFunction<Blob, ListingContext, ColumnTable> factory) {
    List<Supplier<ColumnTable>> own =
        files.stream()
            .map(file -> Lazy.of(() -> indexOf(file, variant, () -> factory.apply(file, this))))
            .toList();
    String dataset =
        peers.isEmpty()
            ? ""
            : Catalog.identityOf(
                    files.size(),
                    n ->
                        files.get(n).name().replaceAll("\\?.*", "").replaceAll(".*/", "")
                            + " "
                            + files.get(n).size())
                .replace("samples", "shards");
    peers.ifPresent(
        others ->
            others.offer(
                Peers.Topic.INDEX,
                dataset,
                number ->
                    number >= 0 && number < files.size() && others.holderOf(number) == others.self()
                        ? List.of(MemorySegment.ofArray(own.get(number).get().toBytes()))
                        : List.of()));
    ListingContext keepingNone =
        new ListingContext(
            mediaType,
            storage,
            disk,
            Optional::empty,
            classes,
            mediaColumn,
            labelColumn,
            pieceBytes,
            peers,
            warn);
    return forEach(
        IntStream.range(0, files.size()).boxed().toList(),
        number -> {
          Optional<Peers> others = peers.filter(all -> all.holderOf(number) != all.self());
          Blob file = files.get(number);
          return others.isEmpty()
              ? own.get(number).get()
              : indexOf(
                  file,
                  variant,
                  () ->
                      others
                          .get()
                          .ask(others.get().holderOf(number), Peers.Topic.INDEX, dataset, number)
                          .map(bytes -> ColumnTable.of(bytes.asByteBuffer()))
                          .orElseGet(() -> factory.apply(file, keepingNone)));
        });
  }

  /** Does the work for several things at once, and stops at the first failure. */
  public static <T, R> List<R> forEach(List<T> things, Function<T, R> work) {
    ExecutorService pool =
        Executors.newFixedThreadPool(
            AT_ONCE, Thread.ofPlatform().name("batchbus-listing").daemon().factory());
    try {
      return things.stream()
          .map(thing -> CompletableFuture.supplyAsync(() -> work.apply(thing), pool))
          .toList()
          .stream()
          .map(CompletableFuture::join)
          .toList();
    } catch (CompletionException e) {
      throw e.getCause() instanceof RuntimeException cause ? cause : e;
    } finally {
      pool.shutdownNow();
    }
  }
}
