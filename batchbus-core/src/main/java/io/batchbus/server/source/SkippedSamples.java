package io.batchbus.server.source;

import io.batchbus.BatchbusException;
import io.batchbus.source.IndexedSource;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;

/** Counts a stream's bad samples, words their warnings, and knows when there are too many. */
public final class SkippedSamples {
  /** Consumers are told the names of this many. Later ones only change the count. */
  private static final int MAX_NAMED = 100;

  private final BitSet all = new BitSet();
  private final List<SourceEvent.Skipped> named = new ArrayList<>();
  private long count;
  private long warnings;

  public long count() {
    return count;
  }

  public long countIn(Optional<BitSet> subset) {
    return subset.map(chosen -> all.stream().filter(chosen::get).count()).orElse(count);
  }

  /** Returns the warnings that a newcomer has missed. */
  public List<SourceEvent.Skipped> named() {
    return named;
  }

  /** Returns the warnings for a bad sample, or throws if the stream must fail. */
  SourceEvent.Skipped add(IndexedSource source, long sample, String reason, long limit) {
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
    if (++warnings > MAX_NAMED) {
      return new SourceEvent.Skipped(sample, warning, "");
    }
    String more = warnings < MAX_NAMED ? "" : " (only the server's output names further ones)";
    named.add(new SourceEvent.Skipped(sample, warning, warning + more));
    return named.getLast();
  }

  SourceEvent.Recovered remove(long sample) {
    count--;
    all.clear(Math.toIntExact(sample));
    named.removeIf(each -> each.sample() == sample);
    return new SourceEvent.Recovered(sample);
  }
}
