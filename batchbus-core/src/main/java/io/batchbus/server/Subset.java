package io.batchbus.server;

import io.batchbus.protocol.ProtocolException;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;

/** The samples that a consumer has chosen: by number, by class, or all. */
record Subset(Optional<BitSet> numbers, List<String> classes) {
  boolean isAll() {
    return numbers.isEmpty() && classes.isEmpty();
  }

  /** Returns them as the source is now, unless they are all. Refuses what the source lacks. */
  Optional<BitSet> resolve(BlockSource supply) {
    if (isAll()) {
      return Optional.empty();
    }
    if (supply.epochInfo().sequential()
        || supply.epochInfo().takesRequests()
        || supply.isWeighted()) {
      throw ProtocolException.refusal(
          "a subset needs samples that have numbers, and this stream is %s. Serve that subset as a"
                  .formatted(supply.isWeighted() ? "a weighted draw" : "a source of whole batches")
              + " stream of its own");
    }
    BitSet chosen = numbers.orElseGet(() -> supply.samplesOf(classes));
    long size = supply.epochInfo().samples().orElseThrow();
    if (chosen.isEmpty() || chosen.length() > size) {
      throw ProtocolException.refusal(
          chosen.isEmpty()
              ? "the subset has no samples. Choose some"
              : "the subset has sample %d, and the stream's are 0 to %d. Leave it out"
                  .formatted(chosen.length() - 1, size - 1));
    }
    return Optional.of(chosen);
  }
}
