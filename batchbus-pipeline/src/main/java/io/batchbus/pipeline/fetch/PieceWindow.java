package io.batchbus.pipeline.fetch;

import io.batchbus.BatchbusException;
import io.batchbus.source.Pieces;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Units;
import java.util.BitSet;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Semaphore;
import java.util.function.BiPredicate;
import java.util.function.Supplier;

/**
 * Holds the pieces that are being shuffled in the heap, and drops the least recently used. A piece
 * that the raw cache has taken whole is dropped at once.
 */
final class PieceWindow {
  /** The window that is ending, the one that is being read, and the one that is prefetched. */
  private static final int WINDOWS_HELD = 3;

  /** With so few, some pieces that no cache takes are read twice. */
  private static final int MIN_WINDOWS_HELD = 2;

  private static final int KIB = 1024;

  private final PieceSizes sizes;
  private final Pieces pieces;
  private final BiPredicate<Integer, StoredSample> whenRead;
  private final long budget;
  private final Semaphore loadingKib;
  private final Map<Integer, CompletableFuture<List<StoredSample>>> held =
      new LinkedHashMap<>(16, 0.75f, true);
  private final BitSet inCache = new BitSet();
  private long heldBytes;

  /** {@code whenRead} gets each sample of a piece, and returns whether the cache took it. */
  PieceWindow(PieceSizes sizes, BiPredicate<Integer, StoredSample> whenRead) {
    this.sizes = sizes;
    this.whenRead = whenRead;
    pieces = sizes.pieces;
    long spare = (long) (Runtime.getRuntime().maxMemory() * 0.8) - sizes.window;
    long least = Math.min(sizes.total, MIN_WINDOWS_HELD * sizes.window);
    budget = Math.min(spare, WINDOWS_HELD * sizes.window);
    if (spare < least) {
      throw new BatchbusException(
          "shuffling this source takes %s of memory, for pieces of up to %s, and Java has %s. Lower --shuffle-window, gunzip the shards, write smaller ones, or set JDK_JAVA_OPTIONS=-Xmx..."
              .formatted(
                  Units.bytes(least + sizes.window),
                  Units.bytes(sizes.largest),
                  Units.bytes(Runtime.getRuntime().maxMemory())));
    }
    loadingKib = new Semaphore((int) (Math.max(sizes.window / 2, sizes.largest) / KIB) + 1, true);
  }

  /**
   * Waits for the sample's piece, which the first to ask reads.
   *
   * @param fromCache is asked if the piece has gone into the cache since the caller looked there
   */
  @SuppressWarnings("ReferenceEquality") // A future is only itself.
  StoredSample read(int sample, Supplier<Optional<StoredSample>> fromCache) {
    int piece = pieces.pieceOf(sample);
    CompletableFuture<List<StoredSample>> own = new CompletableFuture<>();
    Optional<CompletableFuture<List<StoredSample>>> found = holdUnlessCached(piece, own);
    if (found.isEmpty()) {
      Optional<StoredSample> cached = fromCache.get();
      if (cached.isPresent()) {
        return cached.get();
      }
    }
    CompletableFuture<List<StoredSample>> samples = found.orElseGet(() -> hold(piece, own));
    if (samples == own) {
      var _ = own.completeAsync(() -> load(piece), Runnable::run);
    }
    try {
      return samples.join().get(sample - pieces.start(piece));
    } catch (CompletionException e) {
      forget(piece, samples);
      throw e.getCause() instanceof RuntimeException cause ? cause : e;
    }
  }

  private synchronized Optional<CompletableFuture<List<StoredSample>>> holdUnlessCached(
      int piece, CompletableFuture<List<StoredSample>> fresh) {
    return inCache.get(piece) ? Optional.empty() : Optional.of(hold(piece, fresh));
  }

  /** Returns the one that was there, or else takes the fresh one. */
  private synchronized CompletableFuture<List<StoredSample>> hold(
      int piece, CompletableFuture<List<StoredSample>> fresh) {
    CompletableFuture<List<StoredSample>> known = held.putIfAbsent(piece, fresh);
    if (known != null) {
      return known;
    }
    heldBytes += sizes.of(piece);
    for (Iterator<Integer> oldest = held.keySet().iterator(); heldBytes > budget; oldest.remove()) {
      heldBytes -= sizes.of(oldest.next());
    }
    return fresh;
  }

  private synchronized void leaveToCache(int piece) {
    inCache.set(piece);
    if (held.remove(piece) != null) {
      heldBytes -= sizes.of(piece);
    }
  }

  /** The storage may be back for the next to ask. */
  private synchronized void forget(int piece, CompletableFuture<List<StoredSample>> failed) {
    if (held.remove(piece, failed)) {
      heldBytes -= sizes.of(piece);
    }
  }

  /** Reads a piece without holding it. Those that are being read fit in half a window. */
  List<StoredSample> load(int piece) {
    int kib = (int) (sizes.of(piece) / KIB);
    loadingKib.acquireUninterruptibly(kib);
    try {
      List<StoredSample> samples = sizes.catalog.readPiece(piece);
      boolean isCached = true;
      for (int i = 0; i < samples.size(); i++) {
        isCached &= whenRead.test(pieces.start(piece) + i, samples.get(i));
      }
      if (isCached) {
        leaveToCache(piece);
      }
      return samples;
    } finally {
      loadingKib.release(kib);
    }
  }
}
