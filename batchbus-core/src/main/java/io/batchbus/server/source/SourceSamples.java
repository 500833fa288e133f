package io.batchbus.server.source;

import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.source.IndexedSource;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Which samples a source has, as far as the planner has been told, and which of them are bad. */
public final class SourceSamples {
  private static final int CLASSES_SHOWN = 10;

  /** Whether the planner's numbers are draws by weight, and not samples. */
  public final boolean isWeighted;

  /** Empty for a producer. */
  public final Optional<IndexedSource> indexed;

  public final SkippedSamples skipped = new SkippedSamples();

  private EpochInfo epochInfo;

  public SourceSamples(EpochInfo epochInfo, boolean isWeighted, Optional<IndexedSource> indexed) {
    this.epochInfo = epochInfo;
    this.isWeighted = isWeighted;
    this.indexed = indexed;
  }

  public EpochInfo epochInfo() {
    return epochInfo;
  }

  void grow(long size) {
    epochInfo = epochInfo.withSamples(OptionalLong.of(size));
  }

  /**
   * Returns a subset's samples as the source is now, unless they are all. Refuses what it lacks.
   */
  public Optional<BitSet> resolve(Subset subset) {
    if (subset.numbers().isEmpty() && subset.classes().isEmpty()) {
      return Optional.empty();
    }
    if (epochInfo.sequential() || epochInfo.takesRequests() || isWeighted) {
      throw ProtocolException.refusal(
          "a subset needs samples that have numbers, and this stream is %s. Serve that subset as a"
                  .formatted(isWeighted ? "a weighted draw" : "a source of whole batches")
              + " stream of its own");
    }
    int size = (int) epochInfo.samples().orElseThrow();
    BitSet chosen = subset.numbers().orElseGet(() -> samplesOf(subset.classes(), size));
    if (chosen.isEmpty() || chosen.length() > size) {
      throw ProtocolException.refusal(
          chosen.isEmpty()
              ? "the subset has no samples. Choose some"
              : "the subset has sample %d, and the stream's are 0 to %d. Leave it out"
                  .formatted(chosen.length() - 1, size - 1));
    }
    return Optional.of(chosen);
  }

  private BitSet samplesOf(List<String> classes, int size) {
    IndexedSource source =
        indexed.orElseThrow(
            () ->
                ProtocolException.refusal(
                    "only image streams know their classes. Give the subset as sample numbers"));
    List<String> known = source.classes();
    BitSet labels = new BitSet();
    for (String name : classes) {
      if (!known.contains(name)) {
        throw ProtocolException.refusal(
            Printable.of(
                "the stream has no class \"%s\". Its %s are: %s%s"
                    .formatted(
                        name,
                        Units.count(known.size(), "class"),
                        known.stream().limit(CLASSES_SHOWN).collect(Collectors.joining(", ")),
                        known.size() > CLASSES_SHOWN ? ", ..." : "")));
      }
      labels.set(known.indexOf(name));
    }
    BitSet samples = new BitSet();
    IntStream.range(0, size)
        .filter(
            sample -> IntStream.of(source.labels(sample)).anyMatch(n -> n >= 0 && labels.get(n)))
        .forEach(samples::set);
    return samples;
  }
}
