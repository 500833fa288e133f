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
 * Who is still owed which samples. Those that are owed to the same slots lie in one bag, so a
 * choice between bags stands for millions of choices between samples.
 */
final class OwedSamples {
  /** Many consumers at many speeds make many bags. A good one is then as useful as the best. */
  private static final int MAX_CANDIDATES = 512;

  /** No key is changed while it is in here, and no bag is empty. */
  private Map<BitSet, SampleBag> bags = new LinkedHashMap<>();

  private final long size;

  OwedSamples(SampleSequence order, BitSet owed) {
    size = order.size();
    bags.put((BitSet) owed.clone(), SampleBag.of(order));
  }

  /** Owes a slot every sample, or none. */
  void setAll(int slot, boolean owed) {
    Map<BitSet, SampleBag> old = bags;
    bags = new LinkedHashMap<>();
    old.forEach(
        (slots, bag) -> {
          BitSet changed = (BitSet) slots.clone();
          changed.set(slot, owed);
          bags.merge(changed, bag, SampleBag::merge);
        });
  }

  /** Returns the slots that are owed all its samples, if no other is owed any and none is drawn. */
  Optional<BitSet> owedInFull() {
    return bags.entrySet().stream()
        .filter(bag -> bag.getValue().size() == size)
        .map(Map.Entry::getKey)
        .findAny();
  }

  /** Takes that bag over. */
  void add(BitSet slots, SampleBag samples) {
    bags.merge((BitSet) slots.clone(), samples, SampleBag::merge);
  }

  /** The set of slots must not be changed afterwards. */
  void add(BitSet slots, int sample) {
    bags.computeIfAbsent(slots, _ -> new SampleBag()).add(sample);
  }

  /** Takes one sample out of the bag of those slots. */
  int draw(BitSet slots, SampleRandom random) {
    SampleBag bag = Objects.requireNonNull(bags.get(slots));
    if (bag.size() == 1) {
      bags.remove(slots);
    }
    return bag.draw(random);
  }

  /** Returns the best-scoring set of slots that has that slot in it, and a bag. */
  Optional<BitSet> best(int slot, ToIntFunction<BitSet> score) {
    BitSet best = null;
    int bestScore = Integer.MIN_VALUE;
    int candidates = 0;
    for (BitSet slots : bags.keySet()) {
      if (slots.get(slot)) {
        int points = score.applyAsInt(slots);
        if (points > bestScore) {
          best = slots;
          bestScore = points;
        }
        if (++candidates == MAX_CANDIDATES) {
          break;
        }
      }
    }
    return Optional.ofNullable(best);
  }

  /** Draws from the bag of those slots until it is empty, or the taker returns false. */
  void draw(BitSet slots, SampleRandom random, IntPredicate taker) {
    SampleBag bag = Objects.requireNonNull(bags.get(slots));
    boolean goesOn = true;
    while (goesOn && bag.size() > 0) {
      goesOn = taker.test(bag.draw(random));
    }
    if (bag.size() == 0) {
      bags.remove(slots);
    }
  }
}
