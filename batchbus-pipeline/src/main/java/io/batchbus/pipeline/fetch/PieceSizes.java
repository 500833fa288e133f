package io.batchbus.pipeline.fetch;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.source.Pieces;
import java.util.LongSummaryStatistics;
import java.util.stream.IntStream;

/** A packed source's pieces and windows, and the memory that each takes. */
final class PieceSizes {
  private static final int MIN_PIECES = 4;

  /** A window grows to this at most, to have that many. */
  private static final double MAX_STRETCHED_BYTES = 1 << 30;

  private static final int OVERHEAD_PER_SAMPLE = 400;

  final Catalog.ByPiece catalog;

  /** The stored states of jobs on several nodes count in an order that follows from these. */
  final Pieces pieces;

  final long total;
  final long largest;
  final long window;

  /** How much of those sizes is in the heap. */
  final double heapShare;

  PieceSizes(Catalog.ByPiece catalog, long windowBytes) {
    this.catalog = catalog;
    int[] starts = catalog.pieceStarts();
    LongSummaryStatistics sizes =
        IntStream.range(0, starts.length - 1).mapToLong(this::of).summaryStatistics();
    int least = Math.clamp((long) (MAX_STRETCHED_BYTES / sizes.getAverage()), 1, MIN_PIECES);
    int perWindow =
        Math.clamp(
            (long) Math.ceil((double) windowBytes / sizes.getAverage()), least, Integer.MAX_VALUE);
    pieces = new Pieces(starts, perWindow);
    total = sizes.getSum();
    largest = sizes.getMax();
    window = Math.min(total, Math.max(largest, (long) (perWindow * sizes.getAverage())));
    long most =
        catalog instanceof SpillingCatalog spilling ? spilling.maxHeapBytes() : Long.MAX_VALUE;
    long outside =
        IntStream.range(0, pieces.count())
            .mapToLong(
                piece -> catalog.pieceBytes(piece) - Math.min(most, catalog.pieceBytes(piece)))
            .sum();
    heapShare = 1 - (double) outside / total;
  }

  long of(int piece) {
    int[] starts = catalog.pieceStarts();
    return catalog.pieceBytes(piece)
        + (long) OVERHEAD_PER_SAMPLE * (starts[piece + 1] - starts[piece]);
  }
}
