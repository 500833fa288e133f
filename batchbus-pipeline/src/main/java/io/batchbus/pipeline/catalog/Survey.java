package io.batchbus.pipeline.catalog;

import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.cache.CacheFolder;
import io.batchbus.pipeline.media.Medium;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * What listing a source takes.
 *
 * @param raw gets the samples that listing has to read anyway
 * @param classes the names that give the labels, if they are not the source's own
 * @param pieceBytes how much of a remote shard is read at once
 */
public record Survey(
    Medium medium,
    Storage storage,
    CacheFolder disk,
    Supplier<Optional<Cache>> raw,
    Optional<List<String>> classes,
    Optional<String> mediaColumn,
    Optional<String> labelColumn,
    long pieceBytes,
    Consumer<String> warn) {
  private static final int AT_ONCE = 16;

  /** Returns the kept index of that version of a file, or else makes and keeps it. */
  public Table indexOf(Blob file, String variant, Supplier<Table> maker) {
    String name = Blob.lasting(file.name()) + "\0" + variant;
    return disk.listing(name, file.version())
        .map(Table::of)
        .orElseGet(
            () -> {
              Table index = maker.get();
              disk.keepListing(name, file.version(), index.toBytes());
              return index;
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
