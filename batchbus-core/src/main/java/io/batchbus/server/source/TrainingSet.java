package io.batchbus.server.source;

import io.batchbus.Keep;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.Pieces;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.IntFunction;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/** Picks a trigger's training set: the samples of a window of triggers, cut to a limit. */
public final class TrainingSet {
  private TrainingSet() {}

  /** The same request always gets the same samples. */
  public static BitSet of(
      Frame.Pick request, SourceSamples source, Optional<BitSet> subset, long seed) {
    int[] bounds = request.bounds().stream().mapToInt(Integer::intValue).toArray();
    if (bounds.length < 2
        || IntStream.range(1, bounds.length).anyMatch(n -> bounds[n] < bounds[n - 1])) {
      throw new ProtocolException("the bounds of its triggers do not rise");
    }
    int end = bounds[bounds.length - 1];
    if (end > source.size()) {
      throw ProtocolException.refusal(
          "the source has shrunk: this job's triggers have had %s, and it now has %d. Restore the rest, or start without the checkpoint"
              .formatted(Units.count(end, "sample"), source.size()));
    }
    IntUnaryOperator stratum =
        switch (request.keep()) {
          case BY_LABEL -> labelsOf(source);
          case BY_TRIGGER -> sample -> Pieces.runOf(bounds, sample);
          default -> _ -> 0;
        };
    BitSet samples = new BitSet();
    samples.set(bounds[0], end);
    subset.ifPresent(samples::and);
    int surplus = request.limit() == 0 ? 0 : samples.cardinality() - request.limit();
    SampleRandom random = new SampleRandom(seed, request.seed(), -1);
    if (surplus > 0 && request.keep() == Keep.NEWEST) {
      int oldestKept = samples.stream().skip(surplus).findFirst().orElseThrow();
      BitSet equallyOld = samples.get(0, oldestKept < source.unordered() ? source.unordered() : 0);
      samples.clear(0, Math.max(oldestKept, source.unordered()));
      thin(equallyOld, request.limit() - samples.cardinality(), stratum, random);
      samples.or(equallyOld);
    } else if (surplus > 0) {
      thin(samples, request.limit(), stratum, random);
    }
    return samples;
  }

  /** A sample with several classes counts for its first. */
  private static IntUnaryOperator labelsOf(SourceSamples source) {
    IndexedSource labelled =
        source
            .indexed
            .filter(IndexedSource::hasLabels)
            .orElseThrow(
                () ->
                    ProtocolException.refusal(
                        "the source has no labels to balance by. Keep other samples"));
    return sample -> IntStream.of(labelled.labels(sample)).findFirst().orElse(-1);
  }

  /** How many samples of a stratum have yet to be looked at, and how many of those are kept. */
  private static final class Stratum {
    int left;
    int kept;
  }

  /**
   * Each stratum keeps a uniform draw of an equal size. What a small one lacks goes to the others.
   */
  private static void thin(
      BitSet samples, int limit, IntUnaryOperator stratumOf, SampleRandom random) {
    Map<Integer, Stratum> strata = new HashMap<>();
    IntFunction<Stratum> find =
        sample -> strata.computeIfAbsent(stratumOf.applyAsInt(sample), _ -> new Stratum());
    samples.stream().forEach(sample -> find.apply(sample).left++);
    List<Stratum> smallFirst = new ArrayList<>();
    for (Stratum stratum :
        strata.values()) { // Shuffled, since the later of equals get the remainder.
      smallFirst.add((int) random.upTo(smallFirst.size()), stratum);
    }
    smallFirst.sort(Comparator.comparingInt(stratum -> stratum.left));
    int room = limit;
    for (int place = 0; place < smallFirst.size(); place++) {
      Stratum stratum = smallFirst.get(place);
      stratum.kept = Math.min(stratum.left, room / (smallFirst.size() - place));
      room -= stratum.kept;
    }
    for (int sample = samples.nextSetBit(0); sample >= 0; sample = samples.nextSetBit(sample + 1)) {
      Stratum stratum = find.apply(sample);
      if (random.upTo(--stratum.left) < stratum.kept) {
        stratum.kept--;
      } else {
        samples.clear(sample);
      }
    }
  }
}
