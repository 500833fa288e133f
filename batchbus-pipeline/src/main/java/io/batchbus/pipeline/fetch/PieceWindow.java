package io.batchbus.pipeline.fetch;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.source.Pieces;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Units;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Semaphore;
import java.util.function.BiConsumer;
import java.util.stream.IntStream;

/** Holds the pieces that are being shuffled in the heap, and drops the least recently used. */
final class PieceWindow {
  private static final int MIN_PIECES = 4;

  /** A window grows to this at most, to have that many. */
  private static final double MAX_STRETCHED_BYTES = 1 << 30;

  /** The window that is ending, the one that is being read, and the one that is prefetched. */
  private static final int WINDOWS_HELD = 3;

  private static final int OVERHEAD_PER_SAMPLE = 400;
  private static final int KIB = 1024;

  final Pieces pieces;

  private final Catalog.ByPiece catalog;
  private final BiConsumer<Integer, StoredSample> whenRead;
  private final long budget;
  private final Semaphore loadingKib;
  private final Map<Integer, CompletableFuture<List<StoredSample>>> held =
      new LinkedHashMap<>(16, 0.75f, true);
  private long heldBytes;

  /** Calls {@code whenRead} for each sample of a piece that it has read. */
  PieceWindow(
      Catalog.ByPiece catalog, long windowBytes, BiConsumer<Integer, StoredSample> whenRead) {
    this.catalog = catalog;
    this.whenRead = whenRead;
    int[] starts = catalog.pieceStarts();
    LongSummaryStatistics sizes =
        IntStream.range(0, starts.length - 1).mapToLong(this::bytesOf).summaryStatistics();
    int least = Math.clamp((long) (MAX_STRETCHED_BYTES / sizes.getAverage()), 1, MIN_PIECES);
    int perWindow =
        Math.clamp(
            (long) Math.ceil((double) windowBytes / sizes.getAverage()), least, Integer.MAX_VALUE);
    pieces = new Pieces(starts, perWindow);
    long window =
        Math.min(sizes.getSum(), Math.max(sizes.getMax(), (long) (perWindow * sizes.getAverage())));
    budget = Math.min(sizes.getSum(), WINDOWS_HELD * window);
    if (budget + window > Runtime.getRuntime().maxMemory() * 0.8) {
      throw new BatchbusException(
          "shuffling this source takes %s of memory, for pieces of up to %s, and Java has %s. Lower --shuffle-window, gunzip the shards, write smaller ones, or set JDK_JAVA_OPTIONS=-Xmx..."
              .formatted(
                  Units.bytes(budget + window),
                  Units.bytes(sizes.getMax()),
                  Units.bytes(Runtime.getRuntime().maxMemory())));
    }
    loadingKib = new Semaphore((int) (window / KIB) + 1, true);
  }

  private long bytesOf(int piece) {
    int[] starts = catalog.pieceStarts();
    return catalog.pieceBytes(piece)
        + (long) OVERHEAD_PER_SAMPLE * (starts[piece + 1] - starts[piece]);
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
    heldBytes += bytesOf(piece);
    for (Iterator<Integer> oldest = held.keySet().iterator(); heldBytes > budget; oldest.remove()) {
      heldBytes -= bytesOf(oldest.next());
    }
    return Optional.empty();
  }

  /** The storage may be back for the next to ask. */
  private synchronized void forget(int piece, CompletableFuture<List<StoredSample>> failed) {
    if (held.remove(piece, failed)) {
      heldBytes -= bytesOf(piece);
    }
  }

  private List<StoredSample> load(int piece) {
    int kib = (int) (bytesOf(piece) / KIB);
    loadingKib.acquireUninterruptibly(kib);
    try {
      List<StoredSample> samples = catalog.readPiece(piece);
      for (int i = 0; i < samples.size(); i++) {
        whenRead.accept(pieces.start(piece) + i, samples.get(i));
      }
      return samples;
    } finally {
      loadingKib.release(kib);
    }
  }
}
