package io.batchbus.planner.free;

import io.batchbus.planner.order.SampleSequence;
import io.batchbus.source.SampleRandom;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.IntPredicate;
import java.util.function.ToIntFunction;

/**
 * Who is still owed which samples. Those that are owed to the same seats lie in one bag, so a
 * choice between bags stands for millions of choices between samples.
 */
final class OwedSamples {
  /** Many consumers at many speeds make many bags. A good one is then as useful as the best. */
  private static final int MAX_CANDIDATES = 512;

  /** No key is changed while it is in here, and no bag is empty. */
  private Map<BitSet, SampleBag> bags = new LinkedHashMap<>();

  OwedSamples(SampleSequence order, BitSet owed) {
    bags.put((BitSet) owed.clone(), SampleBag.of(order));
  }

  /** Owes a seat every sample, or none. */
  void setAll(int seat, boolean owed) {
    Map<BitSet, SampleBag> old = bags;
    bags = new LinkedHashMap<>();
    old.forEach(
        (seats, bag) -> {
          BitSet changed = (BitSet) seats.clone();
          changed.set(seat, owed);
          bags.merge(changed, bag, SampleBag::merge);
        });
  }

  /** Takes that bag over. */
  void add(BitSet seats, SampleBag samples) {
    bags.merge((BitSet) seats.clone(), samples, SampleBag::merge);
  }

  /** Returns the best-scoring set of seats that has that seat in it, and a bag. */
  Optional<BitSet> best(int seat, ToIntFunction<BitSet> score) {
    BitSet best = null;
    int bestScore = Integer.MIN_VALUE;
    int candidates = 0;
    for (BitSet seats : bags.keySet()) {
      if (seats.get(seat)) {
        int points = score.applyAsInt(seats);
        if (points > bestScore) {
          best = seats;
          bestScore = points;
        }
        if (++candidates == MAX_CANDIDATES) {
          break;
        }
      }
    }
    return Optional.ofNullable(best);
  }

  /** Draws from the bag of those seats until it is empty, or the taker returns false. */
  void draw(BitSet seats, SampleRandom random, IntPredicate taker) {
    SampleBag bag = Objects.requireNonNull(bags.get(seats));
    boolean goesOn = true;
    while (goesOn && bag.size() > 0) {
      goesOn = taker.test(bag.draw(random));
    }
    if (bag.size() == 0) {
      bags.remove(seats);
    }
  }
}
