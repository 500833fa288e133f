package io.batchbus.planner.free;

import io.batchbus.source.SampleRandom;
import java.util.LinkedHashMap;
import java.util.SequencedMap;

/**
 * The passes of the blocks that a requesting consumer has had. Two jobs with one seed request the
 * same passes, so if one is epochs behind, sharing would give each its own augmentations again.
 */
final class PassHistory {
  private static final int MAX_PASSES = 4096;
  private static final int UNUSED_BITS = 16;

  /** In which epoch a pass first came, and whether it came in place of the one requested. */
  private record Use(int epoch, boolean isBorrowed) {}

  private final SequencedMap<Long, Use> uses = new LinkedHashMap<>();
  private int epoch;

  void beginEpoch() {
    epoch++;
  }

  /** Returns the requested pass, or another if an earlier epoch has borrowed that one. */
  long own(long requested) {
    long pass = requested;
    for (Use use; (use = uses.get(pass)) != null && use.isBorrowed() && use.epoch() < epoch; ) {
      pass = SampleRandom.hash(pass, 0) >>> UNUSED_BITS;
    }
    return pass;
  }

  /** Returns whether a block of that pass may stand for one of its own pass. */
  boolean accepts(long pass, long own) {
    Use use = uses.get(pass);
    return pass == own || use == null || use.epoch() == epoch;
  }

  void add(long pass, long own) {
    uses.putIfAbsent(pass, new Use(epoch, pass != own));
    if (uses.size() > MAX_PASSES) {
      uses.pollFirstEntry();
    }
  }
}
