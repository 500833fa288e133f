package io.batchbus.pipeline.fetch;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.cache.CountingCache;
import io.batchbus.pipeline.cache.Peers;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Pieces;
import io.batchbus.source.StoredSample;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Gets a catalog's samples as they are stored: from the raw cache, from the node that holds them,
 * or else from their storage.
 */
public final class SampleFetcher {
  private static final int PREFETCH_THREADS = 8;

  public final Optional<CountingCache> raw;

  private final Optional<PieceWindow> window;
  private final Optional<CachePartition> partition;
  private final int fetchers;
  private final ExecutorService fetching;
  private final ExecutorService prefetching = pool(PREFETCH_THREADS);

  /**
   * What requests have told of the samples' versions. Each is asked for once in a stream's life.
   */
  private final @Nullable String[] versions;

  private volatile Catalog catalog;
  private volatile boolean isFull;

  /** Reads one sample. */
  public interface FetchTask {
    StoredSample run() throws BadSampleException;
  }

  /** Without fetchers, the threads that decode read for themselves. */
  public SampleFetcher(
      Catalog catalog, Optional<Cache> raw, int fetchers, long windowBytes, Optional<Peers> peers) {
    partition = peers.map(others -> new CachePartition(others, catalog));
    this.catalog = catalog;
    this.raw = raw.map(cache -> new CountingCache("raw", cache));
    this.fetchers = fetchers;
    fetching = pool(Math.max(1, fetchers));
    versions =
        new String[catalog.isRemote() && catalog instanceof Catalog.BySample ? catalog.size() : 0];
    window =
        catalog instanceof Catalog.ByPiece packed
            ? Optional.of(
                new PieceWindow(
                    packed,
                    windowBytes,
                    (first, samples) ->
                        IntStream.range(0, samples.size())
                            .forEach(i -> keep(first + i, samples.get(i)))))
            : Optional.empty();
    partition.ifPresent(part -> part.offer(this::readForPeer));
  }

  private static ExecutorService pool(int threads) {
    ThreadPoolExecutor pool =
        new ThreadPoolExecutor(
            threads,
            threads,
            1,
            TimeUnit.MINUTES,
            new LinkedBlockingQueue<>(),
            Thread.ofPlatform().name("batchbus-fetch").daemon().factory());
    pool.allowCoreThreadTimeOut(true);
    return pool;
  }

  public Catalog catalog() {
    return catalog;
  }

  public int rescan() {
    Catalog grown = catalog.rescan();
    catalog = grown;
    return grown.size();
  }

  public int holder(int sample) {
    return partition.map(part -> part.holder(sample)).orElse(0);
  }

  public Map<String, Long> counters() {
    return partition.map(part -> part.peers.counters()).orElse(Map.of());
  }

  private boolean isOwn(int sample) {
    return partition.isEmpty() || partition.get().isOwn(sample);
  }

  public int fetchers() {
    return fetchers;
  }

  public Optional<Pieces> pieces() {
    return window.map(held -> held.pieces);
  }

  public CompletableFuture<StoredSample> fetch(FetchTask job) {
    CompletableFuture<StoredSample> result = new CompletableFuture<>();
    fetching.execute(
        () -> {
          try {
            result.complete(job.run());
          } catch (BadSampleException | RuntimeException | Error e) {
            result.completeExceptionally(e);
          }
        });
    return result;
  }

  /**
   * Reads the sample's piece ahead, unless it is cached. If that fails, whoever needs it tries
   * again.
   */
  public void foresee(int sample, Optional<Cache> other) {
    var _ =
        CompletableFuture.runAsync(
            () -> {
              if (isOwn(sample)
                  && Stream.concat(raw.map(counting -> counting.cache).stream(), other.stream())
                      .noneMatch(cache -> cache.mayHave(catalog.key(sample)))) {
                window.ifPresent(held -> held.read(sample));
              }
            },
            prefetching);
  }

  /** Returns the version to look for in that cache. It asks the store only if the cache has one. */
  public Optional<String> versionFor(Cache cache, int sample) throws BadSampleException {
    String known = sample < versions.length ? versions[sample] : null;
    Optional<String> version = known != null ? Optional.of(known) : catalog.version(sample);
    if (version.isEmpty() && cache.mayHave(catalog.key(sample))) {
      version = Optional.of(catalog.askForVersion(sample));
      versions[sample] = version.get();
    }
    return version;
  }

  /** The version is empty where no cache is in use, and nothing had to tell it. */
  public StoredSample read(int sample, ReadBuffer buffer) throws BadSampleException {
    return partition.isPresent() && isOwn(sample)
        ? partition.get().exclusively(sample, () -> find(sample, buffer))
        : find(sample, buffer);
  }

  /** A peer reads for itself what would not stay here, and sees for itself what is wrong. */
  private Optional<StoredSample> readForPeer(int sample) {
    if (isFull
        && window.isEmpty()
        && raw.filter(counting -> counting.cache.mayHave(catalog.key(sample))).isEmpty()) {
      return Optional.empty();
    }
    try {
      return Optional.of(read(sample, ReadBuffer.HEAP));
    } catch (BadSampleException | BatchbusException e) {
      return Optional.empty();
    }
  }

  private StoredSample find(int sample, ReadBuffer buffer) throws BadSampleException {
    Optional<String> version = Optional.empty();
    if (raw.isPresent()) {
      version = versionFor(raw.get().cache, sample);
      Optional<StoredSample> cached = raw.get().get(catalog.key(sample), version, buffer);
      if (cached.isPresent()) {
        return cached.get();
      }
    }
    Optional<StoredSample> fromPeer =
        partition.filter(part -> !part.isOwn(sample)).flatMap(part -> part.ask(sample));
    if (fromPeer.isPresent()) {
      return fromPeer.get();
    }
    if (window.isPresent()) {
      StoredSample found = window.get().read(sample);
      keep(sample, found); // A stale one may just have gone.
      return found;
    }
    StoredSample read = ((Catalog.BySample) catalog).read(sample, buffer);
    if (sample < versions.length && !read.version().isEmpty()) {
      versions[sample] = read.version();
    }
    // A file's version is from before it was read, so a change in between makes the entry stale.
    StoredSample fetched = new StoredSample(read.parts(), read.versionOr(version), read.release());
    keep(sample, fetched);
    return fetched;
  }

  private void keep(int sample, StoredSample fetched) {
    if (raw.isPresent() && isOwn(sample)) {
      raw.get().cache.put(catalog.key(sample), fetched);
      isFull = partition.isPresent() && !raw.get().cache.mayHave(catalog.key(sample));
    }
  }
}
