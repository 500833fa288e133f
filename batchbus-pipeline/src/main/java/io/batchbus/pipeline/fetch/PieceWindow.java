package io.batchbus.pipeline.fetch;

import io.batchbus.BatchbusException;
import io.batchbus.source.Pieces;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Units;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Semaphore;
import java.util.function.BiConsumer;

/** Holds the pieces that are being shuffled in the heap, and drops the least recently used. */
final class PieceWindow {
  /** The window that is ending, the one that is being read, and the one that is prefetched. */
  private static final int WINDOWS_HELD = 3;

  private static final int KIB = 1024;

  private final PieceSizes sizes;
  private final Pieces pieces;
  private final BiConsumer<Integer, StoredSample> whenRead;
  private final long budget;
  private final Semaphore loadingKib;
  private final Map<Integer, CompletableFuture<List<StoredSample>>> held =
      new LinkedHashMap<>(16, 0.75f, true);
  private long heldBytes;

  /** Calls {@code whenRead} for each sample of a piece that it has read. */
  PieceWindow(PieceSizes sizes, BiConsumer<Integer, StoredSample> whenRead) {
    this.sizes = sizes;
    this.whenRead = whenRead;
    pieces = sizes.pieces;
    budget = Math.min(sizes.total, WINDOWS_HELD * sizes.window);
    if (budget + sizes.window > Runtime.getRuntime().maxMemory() * 0.8) {
      throw new BatchbusException(
          "shuffling this source takes %s of memory, for pieces of up to %s, and Java has %s. Lower --shuffle-window, gunzip the shards, write smaller ones, or set JDK_JAVA_OPTIONS=-Xmx..."
              .formatted(
                  Units.bytes(budget + sizes.window),
                  Units.bytes(sizes.largest),
                  Units.bytes(Runtime.getRuntime().maxMemory())));
    }
    loadingKib = new Semaphore((int) (sizes.window / KIB) + 1, true);
  }

  /** Waits for the sample's piece, which the first to ask reads. */
  StoredSample read(int sample) {
    int piece = pieces.pieceOf(sample);
    CompletableFuture<List<StoredSample>> own = new CompletableFuture<>();
    CompletableFuture<List<StoredSample>> samples =
        hold(piece, own).orElseGet(() -> own.completeAsync(() -> load(piece), Runnable::run));
    try {
      return samples.join().get(sample - pieces.start(piece));
    } catch (CompletionException e) {
      forget(piece, samples);
      throw e.getCause() instanceof RuntimeException cause ? cause : e;
    }
  }

  /** Returns the one that was there, or else takes the fresh one. */
  private synchronized Optional<CompletableFuture<List<StoredSample>>> hold(
      int piece, CompletableFuture<List<StoredSample>> fresh) {
    CompletableFuture<List<StoredSample>> known = held.putIfAbsent(piece, fresh);
    if (known != null) {
      return Optional.of(known);
    }
    heldBytes += sizes.of(piece);
    for (Iterator<Integer> oldest = held.keySet().iterator(); heldBytes > budget; oldest.remove()) {
      heldBytes -= sizes.of(oldest.next());
    }
    return Optional.empty();
  }

  /** The storage may be back for the next to ask. */
  private synchronized void forget(int piece, CompletableFuture<List<StoredSample>> failed) {
    if (held.remove(piece, failed)) {
      heldBytes -= sizes.of(piece);
    }
  }

  /** Reads a piece without holding it. Those that are being read fit in one window. */
  List<StoredSample> load(int piece) {
    int kib = (int) (sizes.of(piece) / KIB);
    loadingKib.acquireUninterruptibly(kib);
    try {
      List<StoredSample> samples = sizes.catalog.readPiece(piece);
      for (int i = 0; i < samples.size(); i++) {
        whenRead.accept(pieces.start(piece) + i, samples.get(i));
      }
      return samples;
    } finally {
      loadingKib.release(kib);
    }
  }
}
