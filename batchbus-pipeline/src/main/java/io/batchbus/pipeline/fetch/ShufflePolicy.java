package io.batchbus.pipeline.fetch;

import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.cache.DiskCache;
import io.batchbus.pipeline.cache.Peers;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.planner.order.ClassSkew;
import io.batchbus.text.Units;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * Chooses how a source is shuffled and read. Packed data is shuffled in windows only if its samples
 * cannot be read in place, and windows mix its classes well. Otherwise the raw cache is filled, and
 * the shuffle is uniform.
 *
 * <p>The cache is filled before the first batch, not during a first epoch in windows, so that a
 * seed gives the same order whether the cache was cold or warm.
 *
 * @param raw opens the raw cache, unless caches are off
 * @param cacheBytes the limit that the user gave that cache
 * @param isOneOfNodes whether other nodes must come to the same order without being told
 */
public record ShufflePolicy(
    Order order,
    long windowBytes,
    Supplier<Optional<Cache>> raw,
    Optional<Long> cacheBytes,
    Optional<Peers> peers,
    boolean isOneOfNodes,
    Consumer<String> warn) {
  /** A smaller copy of local data is not worth a warning. */
  private static final long NOTICEABLE_BYTES = 1 << 30;

  /** How a stream asks for its samples. */
  public enum Order {
    AS_STORED,
    SHUFFLED,
    SCATTERED
  }

  /** How samples are read. */
  public enum Access {
    IN_PLACE,
    IN_WINDOWS,
    /** A sample that the cache lacks costs its whole piece. */
    FROM_CACHE
  }

  /** It may read all of the source into the cache. */
  public Access accessTo(Catalog catalog) {
    if (!(catalog instanceof Catalog.ByPiece packed) || packed.inPlace().isPresent()) {
      return Access.IN_PLACE;
    }
    PieceSizes sizes = new PieceSizes(packed, windowBytes);
    return faultOfWindows(sizes).map(fault -> avoidWindows(sizes, fault)).orElse(Access.IN_WINDOWS);
  }

  private Optional<String> faultOfWindows(PieceSizes sizes) {
    if (order == Order.AS_STORED || sizes.pieces.windows() == 1) {
      return Optional.empty();
    }
    if (order == Order.SCATTERED) {
      return Optional.of("a weighted draw, or a stream of shards that grow, jumps all over them");
    }
    return sizes
        .catalog
        .labels()
        .flatMap(labels -> ClassSkew.of(sizes.pieces, labels.values()))
        .map(
            skew ->
                "the source is sorted by class: shuffled in windows, a batch of %d has %.1f classes, which is %.0f%% of a uniform shuffle's %.1f"
                    .formatted(
                        skew.batchSize(), skew.inWindows(), 100 * skew.share(), skew.uniform()));
  }

  private Access avoidWindows(PieceSizes sizes, String fault) {
    CacheFiller filler = new CacheFiller(sizes, peers);
    // A node cannot know what the others' caches hold, so its own has no say in the order.
    boolean needsCache = order == Order.SCATTERED || (isOneOfNodes && fitsAnyNode(sizes));
    if ((needsCache || !isOneOfNodes) && fill(filler, sizes, fault)) {
      return Access.FROM_CACHE;
    }
    warn.accept(
        "%s. No cache holds the source, so %s. Allow a raw cache of %s%s with --cache, --cache-size and --cache-dir%s"
            .formatted(
                fault,
                needsCache ? "most samples cost a whole piece, which is very slow" : "it stays so",
                Units.bytes(filler.bytes()),
                isOneOfNodes ? " on every node" : "",
                order == Order.SCATTERED ? "" : ", or write the data in a random order"));
    return needsCache ? Access.FROM_CACHE : Access.IN_WINDOWS;
  }

  private boolean fitsAnyNode(PieceSizes sizes) {
    long limit = Math.max(DiskCache.MAX_DEFAULT_BYTES, cacheBytes.orElse(0L));
    return sizes.total / peers.map(Peers::count).orElse(1) <= limit;
  }

  private boolean fill(CacheFiller filler, PieceSizes sizes, String fault) {
    Runnable announce =
        () -> {
          if (sizes.catalog.isRemote() || filler.bytes() >= NOTICEABLE_BYTES) {
            warn.accept(
                "%s. So %s of it are first read into the cache, once. --cache off starts without that"
                    .formatted(fault, Units.bytes(filler.bytes())));
          }
        };
    return raw.get().filter(cache -> filler.fill(cache, announce)).isPresent();
  }
}
