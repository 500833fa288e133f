package io.batchbus.pipeline.fetch;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.fetch.SpillingCatalog.SpilledPiece;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.Pieces;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Units;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Optional;
import java.util.SequencedMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BiPredicate;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/**
 * Holds the pieces that are being shuffled, and drops the least recently used. A piece that the raw
 * cache has taken whole is dropped at once.
 */
final class PieceWindow {
  /** The window that is ending, the one that is being read, and the one that is prefetched. */
  private static final int WINDOWS_HELD = 3;

  /** With so few, some pieces that no cache takes are read twice. */
  private static final int MIN_WINDOWS_HELD = 2;

  private static final int KIB = 1024;

  /** A piece is closed once the window has dropped it and its last reader has left. */
  private static final class HeldPiece {
    final CompletableFuture<List<StoredSample>> samples = new CompletableFuture<>();
    final AtomicBoolean isStarted = new AtomicBoolean();

    /** The window, and each reader. */
    final AtomicInteger users = new AtomicInteger(1);

    void release() {
      if (users.decrementAndGet() == 0) {
        var _ = samples.thenAccept(PieceWindow::close);
      }
    }
  }

  private final PieceSizes sizes;
  private final Pieces pieces;
  private final BiPredicate<Integer, StoredSample> whenRead;
  private final long budget;
  private final Semaphore loadingKib;
  private final SequencedMap<Integer, HeldPiece> held = new LinkedHashMap<>(16, 0.75f, true);
  private final BitSet inCache = new BitSet();
  private long heldBytes;

  /**
   * {@code whenRead} gets the samples of a piece in order, for as long as it returns that the cache
   * took them.
   */
  PieceWindow(PieceSizes sizes, BiPredicate<Integer, StoredSample> whenRead) {
    this.sizes = sizes;
    this.whenRead = whenRead;
    pieces = sizes.pieces;
    long spare = (long) (Runtime.getRuntime().maxMemory() * 0.8 / sizes.heapShare) - sizes.window;
    long least = Math.min(sizes.total, MIN_WINDOWS_HELD * sizes.window);
    budget = Math.min(spare, WINDOWS_HELD * sizes.window);
    if (spare < least) {
      throw new BatchbusException(
          "shuffling this source takes %s of memory, for pieces of up to %s, and Java has %s. Lower --shuffle-window, gunzip the shards, write smaller ones, or set JDK_JAVA_OPTIONS=-Xmx..."
              .formatted(
                  Units.bytes((long) ((least + sizes.window) * sizes.heapShare)),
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
  StoredSample read(int sample, ReadBuffer buffer, Supplier<Optional<StoredSample>> fromCache) {
    int piece = pieces.pieceOf(sample);
    Optional<HeldPiece> found = useUnlessCached(piece);
    if (found.isEmpty()) {
      Optional<StoredSample> cached = fromCache.get();
      if (cached.isPresent()) {
        return cached.get();
      }
    }
    HeldPiece own = found.orElseGet(() -> use(piece));
    try {
      if (!own.isStarted.getAndSet(true)) {
        var _ = own.samples.completeAsync(() -> load(piece), Runnable::run);
      }
      List<StoredSample> samples = own.samples.join();
      int index = sample - pieces.start(piece);
      return samples instanceof SpilledPiece spilled
          ? spilled.read(index, buffer)
          : samples.get(index);
    } catch (CompletionException e) {
      drop(piece, own); // The storage may be back for the next to ask.
      throw e.getCause() instanceof RuntimeException cause ? cause : e;
    } finally {
      own.release();
    }
  }

  private synchronized Optional<HeldPiece> useUnlessCached(int piece) {
    return inCache.get(piece) ? Optional.empty() : Optional.of(use(piece));
  }

  /** The caller must release it. */
  private synchronized HeldPiece use(int piece) {
    if (!held.containsKey(piece)) {
      heldBytes += sizes.of(piece);
    }
    HeldPiece wanted = held.computeIfAbsent(piece, _ -> new HeldPiece());
    wanted.users.incrementAndGet();
    while (heldBytes > budget) {
      drop(held.firstEntry().getKey(), held.firstEntry().getValue());
    }
    return wanted;
  }

  private synchronized void leaveToCache(int piece) {
    inCache.set(piece);
    Optional.ofNullable(held.get(piece)).ifPresent(known -> drop(piece, known));
  }

  private synchronized void drop(int piece, HeldPiece dropped) {
    if (held.remove(piece, dropped)) {
      heldBytes -= sizes.of(piece);
      dropped.release();
    }
  }

  /** Offers a piece's samples to the cache, without holding them. */
  void readThrough(int piece) {
    close(load(piece));
  }

  /** The pieces that are being read fit in half a window. */
  private List<StoredSample> load(int piece) {
    int kib = (int) (sizes.of(piece) / KIB);
    loadingKib.acquireUninterruptibly(kib);
    List<StoredSample> samples = List.of();
    try {
      samples = sizes.catalog.readPiece(piece);
      if (offer(piece, samples)) {
        leaveToCache(piece);
      }
      return samples;
    } catch (RuntimeException e) {
      close(samples);
      throw e;
    } finally {
      loadingKib.release(kib);
    }
  }

  private boolean offer(int piece, List<StoredSample> samples) {
    return IntStream.range(0, samples.size())
        .allMatch(index -> whenRead.test(pieces.start(piece) + index, samples.get(index)));
  }

  private static void close(List<StoredSample> samples) {
    if (samples instanceof SpilledPiece spilled) {
      spilled.close();
    }
  }
}
