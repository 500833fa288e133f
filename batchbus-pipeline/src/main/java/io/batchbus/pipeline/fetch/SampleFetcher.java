package io.batchbus.pipeline.fetch;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.cache.CountingCache;
import io.batchbus.pipeline.cache.Peers;
import io.batchbus.pipeline.cache.SeekIndexes;
import io.batchbus.pipeline.fetch.ShufflePolicy.Access;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Pieces;
import io.batchbus.source.StoredSample;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import org.jspecify.annotations.Nullable;

/** Gets a sample's stored bytes: from the raw cache, from a peer, or else from its storage. */
public final class SampleFetcher {
  private static final int PREFETCH_THREADS = 8;

  public final Optional<CountingCache> raw;

  /** A kind of sample fills and reads it. Nothing that it holds is fetched. */
  public final Optional<CountingCache> decoded;

  public final SeekIndexes seekIndexes = new SeekIndexes(() -> catalog().size());

  private final BufferPool buffers = new BufferPool();

  private final Access access;
  private final Optional<Pieces> pieces;
  private final Optional<PieceWindow> window;
  private final Optional<CachePartition> partition;
  private final int fetchers;
  private final ExecutorService fetching;
  private final ExecutorService prefetching = pool(PREFETCH_THREADS);

  /** The versions of remote samples. Each is requested at most once in a stream's life. */
  private final @Nullable String[] versions;

  private volatile Catalog catalog;
  private volatile boolean isFull;

  /** Without fetchers, the threads that decode read for themselves. */
  public SampleFetcher(
      Catalog catalog,
      Optional<Cache> raw,
      Optional<Cache> decoded,
      int fetchers,
      Access access,
      long windowBytes,
      Optional<Peers> peers) {
    partition = peers.map(others -> new CachePartition(others, catalog));
    this.catalog = catalog;
    this.raw = raw.map(cache -> new CountingCache("raw", cache));
    this.decoded = decoded.map(cache -> new CountingCache("decoded", cache));
    this.fetchers = fetchers;
    this.access = access;
    fetching = pool(Math.max(1, fetchers));
    versions =
        new String[catalog.isRemote() && catalog instanceof Catalog.BySample ? catalog.size() : 0];
    Optional<PieceSizes> sizes =
        catalog instanceof Catalog.ByPiece packed
            ? Optional.of(new PieceSizes(packed, windowBytes))
            : Optional.empty();
    pieces = sizes.map(all -> all.pieces);
    window =
        sizes
            .filter(_ -> access != Access.IN_PLACE)
            .map(all -> new PieceWindow(all, this::cacheAndConfirm));
    partition.ifPresent(part -> part.offer(this::readForPeer));
  }

  private static ExecutorService pool(int threads) {
    ThreadFactory factory = Thread.ofPlatform().name("batchbus-fetch").daemon().factory();
    ThreadPoolExecutor pool = (ThreadPoolExecutor) Executors.newFixedThreadPool(threads, factory);
    pool.setKeepAliveTime(1, TimeUnit.MINUTES);
    pool.allowCoreThreadTimeOut(true);
    return pool;
  }

  public Catalog catalog() {
    return catalog;
  }

  public synchronized int rescan() {
    Catalog grown = catalog.rescan();
    catalog = grown;
    return grown.size();
  }

  public int holder(int sample) {
    return partition.map(part -> part.holder(sample)).orElse(0);
  }

  public Map<String, Long> counters() {
    Map<String, Long> counters = new HashMap<>(seekIndexes.counters());
    partition.ifPresent(part -> counters.putAll(part.peers.counters()));
    raw.ifPresent(cache -> counters.putAll(cache.counters()));
    decoded.ifPresent(cache -> counters.putAll(cache.counters()));
    return counters;
  }

  private boolean isOwn(int sample) {
    return partition.isEmpty() || partition.get().isOwn(sample);
  }

  public int fetchers() {
    return fetchers;
  }

  public Optional<Pieces> pieces() {
    return pieces;
  }

  public boolean readsInWindows() {
    return access == Access.IN_WINDOWS;
  }

  /** Reads a sample on a fetcher's thread. Without fetchers, it leaves that to the decoder. */
  public CompletableFuture<StoredSample> fetch(int sample) {
    if (fetchers == 0) {
      return CompletableFuture.completedFuture(StoredSample.NOTHING);
    }
    CompletableFuture<StoredSample> result = new CompletableFuture<>();
    fetching.execute(
        () -> {
          try {
            result.complete(readUnlessDecoded(sample));
          } catch (BadSampleException | RuntimeException | Error e) {
            result.completeExceptionally(e);
          }
        });
    return result;
  }

  private StoredSample readUnlessDecoded(int sample) throws BadSampleException {
    Optional<String> version =
        decoded.isPresent() ? versionFor(decoded.get(), sample) : Optional.empty();
    if (mayHave(decoded, sample)) {
      return StoredSample.NOTHING;
    }
    BufferPool.Buffer buffer = buffers.take();
    StoredSample read = read(sample, buffer);
    return new StoredSample(read.parts(), read.versionOr(version), buffer::release);
  }

  private boolean mayHave(Optional<CountingCache> cache, int sample) {
    return cache.isPresent() && cache.get().cache.mayHave(catalog.key(sample));
  }

  /** Reads the sample's piece ahead, unless it is cached. A failure is left to the later read. */
  public void prefetch(int sample) {
    Runnable read =
        () -> {
          if (isOwn(sample) && !mayHave(raw, sample) && !mayHave(decoded, sample)) {
            window.ifPresent(
                held ->
                    held.read(sample, ReadBuffer.HEAP, () -> Optional.of(StoredSample.NOTHING)));
          }
        };
    var _ = CompletableFuture.runAsync(read, prefetching);
  }

  /** Returns the version to look for in that cache. It asks the store only if the cache has one. */
  public Optional<String> versionFor(CountingCache counted, int sample) throws BadSampleException {
    String known = sample < versions.length ? versions[sample] : null;
    Optional<String> version = known != null ? Optional.of(known) : catalog.version(sample);
    if (version.isEmpty() && counted.cache.mayHave(catalog.key(sample))) {
      version = Optional.of(catalog.askForVersion(sample));
      if (sample < versions.length) {
        versions[sample] = version.get();
      }
    }
    return version;
  }

  /** The version is empty if no raw cache is in use and reading did not tell it. */
  public StoredSample read(int sample, ReadBuffer buffer) throws BadSampleException {
    if (partition.isEmpty() || !isOwn(sample)) {
      return find(sample, buffer);
    }
    Lock lock = partition.get().lockOf(sample);
    lock.lock();
    try {
      return find(sample, buffer);
    } finally {
      lock.unlock();
    }
  }

  public StoredSample readUnlessFetched(int sample, StoredSample fetched, ReadBuffer buffer)
      throws BadSampleException {
    return fetched.equals(StoredSample.NOTHING) ? read(sample, buffer) : fetched;
  }

  /** Answers nothing for a sample that is bad or cannot be cached here. The peer then reads it. */
  private Optional<StoredSample> readForPeer(int sample) {
    if (isFull && window.isEmpty() && !mayHave(raw, sample)) {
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
      version = versionFor(raw.get(), sample);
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
      Optional<String> wanted = version;
      StoredSample found =
          window
              .get()
              .read(
                  sample,
                  buffer,
                  () ->
                      wanted.flatMap(
                          each -> raw.orElseThrow().cache.get(catalog.key(sample), each, buffer)));
      cache(sample, found); // A stale one may just have gone.
      return found;
    }
    Catalog.SampleReader reader =
        catalog instanceof Catalog.ByPiece packed
            ? packed.inPlace().orElseThrow()
            : (Catalog.BySample) catalog;
    StoredSample read = reader.read(sample, buffer);
    if (sample < versions.length && !read.version().isEmpty()) {
      versions[sample] = read.version();
    }
    // A file's version is from before it was read, so a change in between makes the entry stale.
    StoredSample fetched = new StoredSample(read.parts(), read.versionOr(version), read.release());
    cache(sample, fetched);
    return fetched;
  }

  private boolean cacheAndConfirm(int sample, StoredSample fetched) {
    cache(sample, fetched);
    return raw.isPresent() && raw.get().cache.has(catalog.key(sample), fetched.version());
  }

  private void cache(int sample, StoredSample fetched) {
    // Without windows, each sample of a peer that has died would otherwise cost its whole piece.
    if (raw.isPresent() && (isOwn(sample) || access == Access.FROM_CACHE)) {
      raw.get().cache.put(catalog.key(sample), fetched);
      isFull = partition.isPresent() && !mayHave(raw, sample);
    }
  }
}
