package io.batchbus.reader;

import io.batchbus.protocol.EpochInfo;
import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;

/**
 * Decides which rows make each of a reader's batches.
 *
 * <p>Every rank of a group walks through all rows, a step of the whole group at a time, and keeps
 * its share. The ranks see the same offers, so they agree without talking to each other.
 */
final class BatchSlicer {
  private static final int REORDER_WINDOW = 4;

  /** A batch size of 1 goes with whole batches, and a seed of 0 with no reordering. */
  record SlicingRules(
      int batchSize, boolean dropLast, int rank, int ranks, int offset, long seed) {}

  /** The rows of one batch. The samples are those of all ranks. */
  record BatchSlices(List<RowSlice> slices, int rows, List<Integer> samples) {}

  private final RowCursor cursor;
  private final Leases leases;
  private final EpochInfo epochInfo;
  private final SlicingRules rules;
  private final long stepRows;
  private final long leastRows;

  /** A group's steps are fixed in advance where they can be: bad samples leave gaps in them. */
  private final boolean hasFixedSteps;

  private final SampleRandom shuffler;
  private final List<BatchSlices> window = new ArrayList<>();
  private @Nullable OffsetRows rows;
  private @Nullable RowSlice paddingRow;
  private long fixedSamples;
  private long steps;

  BatchSlicer(RowCursor cursor, Leases leases, EpochInfo epochInfo, SlicingRules rules) {
    this.cursor = cursor;
    this.leases = leases;
    this.epochInfo = epochInfo;
    this.rules = rules;
    stepRows = (long) rules.batchSize() * rules.ranks();
    leastRows = rules.dropLast() ? stepRows : 1;
    hasFixedSteps = rules.ranks() > 1 && !epochInfo.sequential();
    shuffler = new SampleRandom(rules.seed());
  }

  OptionalLong batchCount() {
    OptionalLong all = cursor.whole ? epochInfo.batches() : cursor.samples();
    return all.isEmpty()
        ? all
        : OptionalLong.of(stepsFor(all.getAsLong() - (hasFixedSteps ? 0 : cursor.skipped())));
  }

  private long stepsFor(long rows) {
    return (rows + stepRows - leastRows) / stepRows;
  }

  void begin(ReaderState place) {
    cursor.begin(place);
    fixedSamples = hasFixedSteps ? cursor.rowsLeft() : 0;
    rows = new OffsetRows(cursor, leases, rules.offset());
    steps = 0;
  }

  /** Goes on with the steps of a slicer whose server has died, after that many batches. */
  void continueFrom(BatchSlicer lost, long batches) {
    if (batches > 0) {
      fixedSamples = lost.fixedSamples;
      steps = batches;
      paddingRow = lost.paddingRow;
    }
  }

  void end(boolean completed) {
    rows = null;
    window.forEach(sliced -> leases.release(sliced.slices()));
    window.clear();
    cursor.end(completed);
  }

  boolean isSpent() {
    return window.isEmpty() && !hasAStep();
  }

  private boolean hasAStep() {
    return rows != null
        && (fixedSamples > 0 ? steps < stepsFor(fixedSamples) : rows.rowsLeft() >= leastRows);
  }

  /** Returns the next batch's slices, which the caller releases; null at the epoch's end. */
  @Nullable BatchSlices next() {
    while (window.size() < (rules.seed() == 0 ? 1 : REORDER_WINDOW) && hasAStep()) {
      sliceStep(Objects.requireNonNull(rows));
    }
    if (window.isEmpty()) {
      return null;
    }
    int shortOnes = window.getLast().rows() < rules.batchSize() ? 1 : 0; // It stays the last.
    return window.remove((int) shuffler.upTo(Math.max(0, window.size() - shortOnes - 1)));
  }

  private void sliceStep(OffsetRows epoch) {
    long later = Math.max(0, fixedSamples - (steps + 1) * stepRows);
    List<RowSlice> slices = new ArrayList<>();
    long count = 0;
    try {
      while (count < stepRows) {
        long wanted =
            Math.min(stepRows - count, Math.max(epoch.rowsLeft() - later, count == 0 ? 1 : 0));
        RowSlice slice = wanted == 0 ? null : epoch.next((int) Math.min(wanted, Integer.MAX_VALUE));
        if (slice == null) {
          break;
        }
        slices.add(slice);
        count += slice.rows();
      }
      long due = fixedSamples > 0 ? Math.min(stepRows, fixedSamples - steps * stepRows) : count;
      steps++;
      if (due >= leastRows) {
        window.add(shareOf(slices, (int) Math.ceilDiv(due, rules.ranks())));
      }
    } finally {
      leases.release(slices);
    }
  }

  private BatchSlices shareOf(List<RowSlice> slices, int share) {
    if (fixedSamples > 0 && paddingRow == null && !slices.isEmpty()) {
      paddingRow = slices.getFirst().cut(0, 1).privateCopy(false);
    }
    long first = (long) rules.rank() * share;
    List<RowSlice> mine = between(slices, first, first + share);
    // If all samples of this step were bad, an earlier step had some.
    List<RowSlice> repeated =
        slices.isEmpty() ? List.of(Objects.requireNonNull(paddingRow)) : slices;
    while (rowsIn(mine) < share) {
      between(repeated, 0, share - rowsIn(mine)).forEach(each -> mine.add(each.asPadding()));
    }
    mine.forEach(leases::share);
    return new BatchSlices(
        mine, share, slices.stream().flatMap(slice -> slice.samples().stream()).toList());
  }

  private static int rowsIn(List<RowSlice> slices) {
    return slices.stream().mapToInt(RowSlice::rows).sum();
  }

  private static List<RowSlice> between(List<RowSlice> slices, long start, long end) {
    List<RowSlice> found = new ArrayList<>();
    long at = 0;
    for (RowSlice slice : slices) {
      if (start < at + slice.rows() && end > at) {
        found.add(slice.cut((int) Math.max(start - at, 0), (int) Math.min(end - at, slice.rows())));
      }
      at += slice.rows();
    }
    return found;
  }
}
