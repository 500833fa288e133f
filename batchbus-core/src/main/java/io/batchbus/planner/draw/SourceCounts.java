package io.batchbus.planner.draw;

import java.util.stream.IntStream;

/** How many rows an epoch has had of each source, which keeps the sources evenly spread. */
public final class SourceCounts {
  private final int[] quotas;
  private final long length;
  private final int[] taken;
  private long takenInAll;

  SourceCounts(int[] quotas, int[] taken) {
    this.quotas = quotas;
    this.taken = taken;
    length = IntStream.of(quotas).sum();
    takenInAll = IntStream.of(taken).sum();
  }

  public SourceCounts copy() {
    return new SourceCounts(quotas, taken.clone());
  }

  public SourceCounts ofNextEpoch() {
    return new SourceCounts(quotas, new int[quotas.length]);
  }

  /** Returns how many rows are still to come. */
  public long owed() {
    return length - takenInAll;
  }

  /** Returns the source that is furthest behind its share. Some row must be owed. */
  public int nextSource() {
    int next = -1;
    for (int source = 0; source < quotas.length; source++) {
      if (taken[source] < quotas[source] && (next < 0 || dueAt(source) < dueAt(next))) {
        next = source;
      }
    }
    return next;
  }

  private double dueAt(int source) {
    return (taken[source] + 0.5) / quotas[source];
  }

  /** Returns whether a row of that source may come next, and leave it under one row ahead. */
  public boolean hasRoomFor(int source) {
    return taken[source] < quotas[source]
        && taken[source] * length < (takenInAll + 1) * quotas[source];
  }

  public void add(int source) {
    taken[source]++;
    takenInAll++;
  }
}
