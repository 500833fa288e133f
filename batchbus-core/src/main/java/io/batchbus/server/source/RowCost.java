package io.batchbus.server.source;

/** The usual time that something takes for a row. A thread that was descheduled hardly moves it. */
final class RowCost {
  private static final int FIRST_ROWS = 16;
  private static final int SMOOTHING = 8;

  private long ns = Long.MAX_VALUE;
  private int rows;

  synchronized void add(long tookNs) {
    if (rows < FIRST_ROWS) {
      rows++;
      ns = Math.min(ns, tookNs);
    } else {
      ns += (Math.min(tookNs, 2 * ns + SMOOTHING) - ns) / SMOOTHING;
    }
  }

  /** Returns 0 until it is known. */
  synchronized long ns() {
    return rows < FIRST_ROWS ? 0 : ns;
  }
}
