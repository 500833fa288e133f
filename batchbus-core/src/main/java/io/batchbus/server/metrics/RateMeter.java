package io.batchbus.server.metrics;

import java.util.ArrayDeque;
import java.util.Deque;

/** A total that only grows, and how fast it has grown over its last few readings. */
final class RateMeter {
  private static final int READINGS = 4;

  private record Point(long atNs, double total) {}

  private final Deque<Point> readings = new ArrayDeque<>();

  void read(long nowNs, double total) {
    readings.add(new Point(nowNs, total));
    if (readings.size() > READINGS) {
      readings.remove();
    }
  }

  double total() {
    return readings.isEmpty() ? Double.NaN : readings.getLast().total;
  }

  /** Returns NaN until there are two readings. */
  double perSecond() {
    return readings.size() < 2
        ? Double.NaN
        : Math.max(
            0,
            1e9
                * (total() - readings.getFirst().total)
                / (double) (readings.getLast().atNs - readings.getFirst().atNs));
  }
}
