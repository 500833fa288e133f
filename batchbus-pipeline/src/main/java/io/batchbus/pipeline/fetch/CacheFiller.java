package io.batchbus.pipeline.fetch;

import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.cache.Peers;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Pieces;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;

/** Reads into a raw cache the pieces that it lacks. Among peers, those are this node's pieces. */
final class CacheFiller {
  private final PieceSizes sizes;
  private final Catalog.ByPiece catalog;
  private final Pieces pieces;
  private final List<Integer> own;

  CacheFiller(PieceSizes sizes, Optional<Peers> peers) {
    this.sizes = sizes;
    catalog = sizes.catalog;
    pieces = sizes.pieces;
    own =
        IntStream.range(0, pieces.count())
            .filter(piece -> peers.isEmpty() || isHeldHere(piece, peers.get()))
            .boxed()
            .toList();
  }

  private boolean isHeldHere(int piece, Peers peers) {
    return peers.holderOf(catalog.partitionKey(pieces.start(piece))) == peers.self();
  }

  /** Returns about how much space they take in a cache. */
  long bytes() {
    return own.stream().mapToLong(sizes::of).sum();
  }

  /** Returns whether the cache now holds them all. It announces that it has any to read. */
  boolean fill(Cache cache, Runnable announce) {
    if (own.stream().mapToLong(catalog::pieceBytes).sum() > cache.capacity()) {
      return false;
    }
    List<Boolean> held = ListingContext.forEach(own, piece -> holds(cache, piece));
    List<Integer> missing =
        IntStream.range(0, own.size()).filter(i -> !held.get(i)).mapToObj(own::get).toList();
    if (missing.isEmpty()) {
      return true;
    }
    announce.run();
    AtomicBoolean isFull = new AtomicBoolean();
    PieceWindow reader =
        new PieceWindow(
            sizes,
            (sample, stored) -> {
              cache.put(catalog.key(sample), stored);
              isFull.compareAndSet(false, !cache.has(catalog.key(sample), stored.version()));
              return !isFull.get();
            });
    ListingContext.forEach(
        missing,
        piece -> {
          if (!isFull.get()) {
            reader.readThrough(piece);
          }
          return piece;
        });
    return !isFull.get();
  }

  /**
   * A piece is cached in order, so its last sample stands for all, until the cache is so full that
   * it takes small samples and not large ones.
   */
  private boolean holds(Cache cache, int piece) {
    int end = pieces.start(piece + 1);
    int first = cache.hasSpaceFor(sizes.largest) ? end - 1 : pieces.start(piece);
    return IntStream.range(first, end).allMatch(sample -> has(cache, sample));
  }

  private boolean has(Cache cache, int sample) {
    try {
      return cache.has(catalog.key(sample), catalog.askForVersion(sample));
    } catch (BadSampleException e) {
      return true; // It is skipped when its turn comes.
    }
  }
}
