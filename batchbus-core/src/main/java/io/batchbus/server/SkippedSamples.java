package io.batchbus.server;

import io.batchbus.BatchbusException;
import io.batchbus.protocol.Frame;
import io.batchbus.source.IndexedSource;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.List;

/** Counts a stream's bad samples, words their warnings, and knows when there are too many. */
final class SkippedSamples {
  /** Consumers are told the names of this many. Later ones only change the count. */
  private static final int MAX_NAMED = 100;

  private final IndexedSource source;
  private final long limit;
  private final List<Frame.Skipped> named = new ArrayList<>();
  private long count;

  SkippedSamples(IndexedSource source, long limit) {
    this.source = source;
    this.limit = limit;
  }

  long count() {
    return count;
  }

  /** Returns the warnings that a newcomer has missed. */
  List<Frame.Skipped> named() {
    return named;
  }

  /** Returns the warning for a bad sample, or throws if the stream must fail. */
  String add(long sample, String reason) {
    String what = Printable.of(source.describe(sample) + ": " + reason);
    if (limit == 0) {
      throw new BatchbusException(what + ". Mend or remove it, or serve with --on-error skip");
    }
    if (++count == source.size()) {
      throw new BatchbusException("every sample is bad. The last was " + what);
    }
    if (count > limit) {
      throw new BatchbusException(
          "over the limit of %s. The last was %s. Mend them, or raise --max-skipped"
              .formatted(Units.count(limit, "bad sample"), what));
    }
    String warning = "skipped " + what;
    if (count <= MAX_NAMED) {
      String more = count < MAX_NAMED ? "" : " (only the server's output names further ones)";
      named.add(new Frame.Skipped(count, warning + more));
    }
    return warning;
  }

  /** Returns what consumers are told of the latest one. */
  Frame.Skipped latest() {
    return count <= MAX_NAMED ? named.getLast() : new Frame.Skipped(count, "");
  }
}
