package io.batchbus.server;

import io.batchbus.BatchbusException;
import io.batchbus.source.IndexedSource;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/** Counts a stream's bad samples, words their warnings, and knows when there are too many. */
final class SkippedSamples {
  /** Consumers are told the names of this many. Later ones only change the count. */
  private static final int MAX_NAMED = 100;

  private final IndexedSource source;
  private final long limit;
  private final BitSet all = new BitSet();
  private final List<BlockSource.Skipped> named = new ArrayList<>();
  private long count;

  SkippedSamples(IndexedSource source, long limit) {
    this.source = source;
    this.limit = limit;
  }

  long count() {
    return count;
  }

  long countIn(BitSet subset) {
    return all.stream().filter(subset::get).count();
  }

  /** Returns the warnings that a newcomer has missed. */
  List<BlockSource.Skipped> named() {
    return named;
  }

  /** Returns the warnings for a bad sample, or throws if the stream must fail. */
  BlockSource.Skipped add(long sample, String reason) {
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
    all.set(Math.toIntExact(sample));
    if (count > MAX_NAMED) {
      return new BlockSource.Skipped(sample, warning, "");
    }
    String more = count < MAX_NAMED ? "" : " (only the server's output names further ones)";
    named.add(new BlockSource.Skipped(sample, warning, warning + more));
    return named.getLast();
  }
}
