package io.batchbus.reader;

import io.batchbus.batch.Node;
import java.lang.foreign.Arena;
import java.util.List;

/**
 * Some rows of a tree. Whoever has a slice is one user of its block's lease. A reader of whole
 * batches counts each as one row.
 *
 * @param block or {@link #PRIVATE} for a copy
 * @param batchRows the true rows of a whole batch
 * @param samples one for each true row; none on a sequential stream
 * @param isPadding whether the rows are repeats, which only keep ranks in step
 */
record RowSlice(
    int block,
    Node content,
    long start,
    int rows,
    int batchRows,
    List<Integer> samples,
    boolean isPadding) {
  static final int PRIVATE = -1;

  /** Returns some of its rows, counted from its first. */
  RowSlice cut(int from, int to) {
    return new RowSlice(
        block,
        content,
        start + from,
        to - from,
        batchRows,
        to - from == rows || samples.isEmpty() ? samples : samples.subList(from, to),
        isPadding);
  }

  RowSlice asPadding() {
    return new RowSlice(block, content, start, rows, batchRows, samples, true);
  }

  /** Returns the same rows in memory that the garbage collector frees. */
  RowSlice privateCopy(boolean whole) {
    Node copy = new BatchAssembly(Arena.ofAuto(), null, whole, Padding.NONE).join(List.of(this));
    return new RowSlice(PRIVATE, copy, 0, rows, batchRows, samples, isPadding);
  }
}
