package io.batchbus.server.source;

import static io.batchbus.protocol.ProtocolException.refusal;

import io.batchbus.planner.draw.DrawnEpoch;
import io.batchbus.planner.draw.Quotas;
import io.batchbus.planner.draw.Tickets;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.protocol.Selection;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.MixtureSource;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.nio.FloatBuffer;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Works out what a consumer's selection means for the source as it is now, or refuses it. */
public record SelectionResolver(SourceSamples source, boolean isLockstep) {
  private static final int CLASSES_SHOWN = 10;

  public EpochContent resolve(Selection selection, Frame.Mixing mixing) {
    Optional<BitSet> subset = subsetOf(selection);
    boolean isMixture = !source.sources().isEmpty();
    if (!isMixture && !mixing.equals(Frame.Mixing.NONE)) {
      throw refusal(
          "shares and an epoch's length are for a mixture, and this stream has one source. Leave them out");
    }
    if (!isMixture && !selection.hasWeights() && (subset.isEmpty() || !source.isWeighted)) {
      return new EpochContent(subset, Optional.empty());
    }
    if (source.indexed.isEmpty() || isLockstep) {
      throw refusal(
          isLockstep
              ? "a job's own weights, or a subset of weighted samples, need the free pace. Leave lockstep out"
              : "a producer's stream takes no weights, and no subset if it is a weighted draw. Give its loader a sampler");
    }
    FloatBuffer weights =
        selection.hasWeights() ? checked(selection.weights(), subset) : source.weights;
    List<MixtureSource> sources =
        isMixture ? source.sources() : List.of(onlySource(weights.limit()));
    return new EpochContent(
        subset,
        Optional.of(
            quotas(
                new Tickets(
                    sources,
                    subset,
                    weights.limit() == 0 ? Optional.empty() : Optional.of(weights::get)),
                mixing)));
  }

  /** On a source that grows, the samples that came after the weights are not drawn. */
  private MixtureSource onlySource(int size) {
    IndexedSource indexed = source.indexed.orElseThrow();
    return new MixtureSource("", size, indexed.pieces().filter(_ -> indexed.shufflesInWindows()));
  }

  private FloatBuffer checked(FloatBuffer weights, Optional<BitSet> subset) {
    int least = source.epochInfo().grows() ? subset.map(BitSet::length).orElse(1) : source.size();
    if (weights.limit() < least || weights.limit() > source.size()) {
      throw refusal(
          "there are %s for %s. Give one for each sample of the source, in the order of the field index, also under a subset"
              .formatted(
                  Units.count(weights.limit(), "weight"), Units.count(source.size(), "sample")));
    }
    for (int sample = 0; sample < weights.limit(); sample++) {
      if (!Float.isFinite(weights.get(sample)) || weights.get(sample) < 0) {
        throw new ProtocolException("its weights are not all numbers from 0 up");
      }
    }
    return weights;
  }

  private Quotas quotas(Tickets tickets, Frame.Mixing own) {
    List<MixtureSource> sources = source.sources();
    List<Double> shares = sources.isEmpty() ? List.of(1.0) : sharesOf(own);
    int length =
        IntStream.of(
                own.epochLength(), source.mixing.epochLength(), tickets.first(tickets.sources()))
            .filter(given -> given > 0)
            .findFirst()
            .orElseThrow();
    Quotas quotas = Quotas.of(tickets, shares, length);
    for (int each = 0; each < shares.size(); each++) {
      if (shares.get(each) > 0 && !tickets.canDrawFrom(each)) {
        throw refusal(
            sources.isEmpty()
                ? "all samples of the subset have the weight 0. Choose others, or change the weights"
                : Printable.of(
                    "the subset and the weights leave no sample of %s. Choose some, or give it the share 0"
                        .formatted(sources.get(each).name())));
      }
      if (shares.get(each) > 0 && quotas.rows().get(each) == 0) {
        throw refusal(
            Printable.of(
                "an epoch of %s is too short for any of %s. Raise its share or the epoch's length"
                    .formatted(Units.count(length, "sample"), sources.get(each).name())));
      }
    }
    if (!DrawnEpoch.canMark(quotas)) {
      throw refusal(
          "a drawn epoch's length, and twice the samples that it draws from, must together be under 2^31. Shorten the epoch, or take a subset");
    }
    return quotas;
  }

  private List<Double> sharesOf(Frame.Mixing own) {
    List<MixtureSource> sources = source.sources();
    List<Double> shares = own.shares().isEmpty() ? source.mixing.shares() : own.shares();
    if (shares.isEmpty()) {
      return sources.stream().map(each -> (double) each.size()).toList();
    }
    if (shares.size() != sources.size()
        || shares.stream().anyMatch(share -> !Double.isFinite(share) || share < 0)
        || shares.stream().allMatch(share -> share == 0)) {
      throw refusal(
          "the shares are %s, for %s. Give each a number from 0 up, and not all 0"
              .formatted(shares, Units.count(sources.size(), "source")));
    }
    return shares;
  }

  /** Returns the samples that it has by number or by class, unless they are all. */
  public Optional<BitSet> subsetOf(Selection selection) {
    if (!selection.hasSubset()) {
      return Optional.empty();
    }
    if (source.epochInfo().sequential() || source.epochInfo().takesRequests()) {
      throw refusal(
          "a subset needs samples that have numbers, and this stream is a source of whole batches. Serve that subset as a stream of its own");
    }
    BitSet chosen =
        selection.classes().isEmpty() ? selection.numbers() : samplesOf(selection.classes());
    if (chosen.isEmpty() || chosen.length() > source.size()) {
      throw refusal(
          chosen.isEmpty()
              ? "the subset has no samples. Choose some"
              : "the subset has sample %d, and the stream's are 0 to %d. Leave it out"
                  .formatted(chosen.length() - 1, source.size() - 1));
    }
    return Optional.of(chosen);
  }

  private BitSet samplesOf(List<String> classes) {
    IndexedSource indexed =
        source.indexed.orElseThrow(
            () ->
                refusal(
                    "only image streams know their classes. Give the subset as sample numbers"));
    List<String> known = indexed.classes();
    BitSet labels = new BitSet();
    for (String name : classes) {
      if (!known.contains(name)) {
        throw refusal(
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
    IntStream.range(0, source.size())
        .filter(
            sample -> IntStream.of(indexed.labels(sample)).anyMatch(n -> n >= 0 && labels.get(n)))
        .forEach(samples::set);
    return samples;
  }
}
