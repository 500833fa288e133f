package io.batchbus.planner.draw;

import io.batchbus.planner.order.WindowedShuffle;
import io.batchbus.source.MixtureSource;
import io.batchbus.source.Pieces;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.TicketSampler;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * What drawn epochs are made of: a ticket for each chosen sample, source after source. A round is
 * each ticket of a source once.
 *
 * <p>Without weights, a ticket stands for its sample. With weights, each of a source's n tickets
 * stands for an nth of its total weight, and draws a sample from that. So a sample comes as often
 * as its weight says on average, a ticket that is done says all that resuming needs, and
 * neighbouring tickets lie in the same piece of a shard.
 */
public final class Tickets implements TicketSampler {
  private final List<MixtureSource> sources;
  private final int[] firstSamples;
  private final int[] firstTickets;

  /** The sample of each ticket; null if all are chosen. */
  private final int @Nullable [] chosen;

  /** The weight of each chosen sample and of those before it in its source; null without any. */
  private final double @Nullable [] totals;

  /** Any weights reach up to the last sample that is chosen. */
  public Tickets(
      List<MixtureSource> sources, Optional<BitSet> subset, Optional<IntToDoubleFunction> weights) {
    this.sources = sources;
    chosen = subset.map(some -> some.stream().toArray()).orElse(null);
    firstSamples = new int[sources.size() + 1];
    for (int source = 0; source < sources.size(); source++) {
      firstSamples[source + 1] = firstSamples[source] + sources.get(source).size();
    }
    firstTickets = IntStream.of(firstSamples).map(this::placeOf).toArray();
    totals = weights.map(this::totalsOf).orElse(null);
  }

  private double[] totalsOf(IntToDoubleFunction weights) {
    double[] sums = new double[first(sources())];
    for (int source = 0; source < sources(); source++) {
      double total = 0;
      for (int place = first(source); place < first(source + 1); place++) {
        total += weights.applyAsDouble(sampleAt(place));
        sums[place] = total;
      }
    }
    return sums;
  }

  private int placeOf(int sample) {
    return chosen == null ? sample : Pieces.placeAmong(chosen, sample);
  }

  private int sampleAt(int place) {
    return chosen == null ? place : chosen[place];
  }

  public int sources() {
    return sources.size();
  }

  public int first(int source) {
    return firstTickets[source];
  }

  public int count(int source) {
    return first(source + 1) - first(source);
  }

  /** Returns whether some sample of that source can be drawn. */
  public boolean canDrawFrom(int source) {
    return count(source) > 0 && (totals == null || totals[first(source + 1) - 1] > 0);
  }

  /** A ticket as it is ordered has its round in the upper half, so that it is augmented anew. */
  public long inRound(int source, long place, long round) {
    return (round & Integer.MAX_VALUE) << Integer.SIZE | (first(source) + place);
  }

  public int sourceOf(long ticket) {
    int source = 0;
    while (first(source + 1) <= (int) ticket) {
      source++;
    }
    return source;
  }

  /** Returns a ticket's place among those of its source. */
  public int placeIn(int source, long ticket) {
    return (int) ticket - first(source);
  }

  @Override
  public long sampleOf(long ticket, SampleRandom random) {
    if (totals == null) {
      return sampleAt((int) ticket);
    }
    int source = sourceOf(ticket);
    return byWeight(
        totals, source, (placeIn(source, ticket) + random.between(0, 1)) / count(source));
  }

  @Override
  public long replacementFor(long ticket, SampleRandom random) {
    int source = sourceOf(ticket);
    return totals == null
        ? sampleAt(first(source) + (int) random.upTo(count(source) - 1))
        : byWeight(totals, source, random.between(0, 1));
  }

  /** Returns a sample that is in about the same piece as the one that the ticket will draw. */
  public long sampleNear(long ticket) {
    return sampleOf(ticket, new SampleRandom(0));
  }

  private int byWeight(double[] sums, int source, double fraction) {
    int low = first(source);
    int high = first(source + 1) - 1;
    double point = Math.min(fraction * sums[high], Math.nextDown(sums[high]));
    while (low < high) {
      int middle = (low + high) >>> 1;
      if (sums[middle] > point) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return sampleAt(low);
  }

  /** Returns the order of a source's places in one round. */
  public WindowedShuffle shuffle(int source, long seed, long pass, long round) {
    Optional<Pieces> windows =
        sources
            .get(source)
            .windows()
            .filter(_ -> canDrawFrom(source))
            .map(pieces -> pieces.renumbered(start -> ticketsBefore(source, start)));
    return new WindowedShuffle(
        windows, count(source), SampleRandom.hash(SampleRandom.hash(seed, source), round), pass);
  }

  private int ticketsBefore(int source, int ownSample) {
    int places = placeOf(firstSamples[source] + ownSample) - first(source);
    if (totals == null || places == 0) {
      return places;
    }
    double fraction = totals[first(source) + places - 1] / totals[first(source + 1) - 1];
    return (int) Math.round(fraction * count(source));
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Tickets them
        && Arrays.equals(firstTickets, them.firstTickets)
        && Arrays.equals(chosen, them.chosen)
        && Arrays.equals(totals, them.totals);
  }

  @Override
  public int hashCode() {
    return Arrays.hashCode(firstTickets);
  }
}
