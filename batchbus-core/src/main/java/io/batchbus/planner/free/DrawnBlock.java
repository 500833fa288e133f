package io.batchbus.planner.free;

import io.batchbus.planner.plan.Plan;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/** A block in memory of a shuffled stream, and who is still owed its samples. */
final class DrawnBlock {
  /**
   * Draws from one bag, for the slots that are both owed and allowed them. Those that nobody wanted
   * stay with the others, so that a sample's way through the bags does not depend on who wants it.
   */
  record Part(
      OwedSamples owedSamples,
      List<Long> samples,
      SampleBag unwanted,
      BitSet owed,
      BitSet allowed,
      boolean isUnfiltered) {
    boolean isFor(ConsumerSlot slot) {
      return owed.get(slot.number) && allowed.get(slot.number);
    }
  }

  final int block;
  final List<Part> parts = new ArrayList<>();

  /** Those that have had it, whose next epochs need other augmentations, or that were left out. */
  final BitSet takenBy = new BitSet();

  long pass;

  /** How many backlogs it is in. */
  int awaitedBy;

  DrawnBlock(int block) {
    this.block = block;
  }

  boolean isOwedTo(ConsumerSlot slot) {
    return parts.stream().anyMatch(part -> part.owed().get(slot.number));
  }

  boolean isFor(ConsumerSlot slot) {
    for (Part part : parts) {
      if (part.isFor(slot)) {
        return pass >= slot.leases.leastPass && !takenBy.get(slot.number);
      }
    }
    return false;
  }

  boolean isNextBatch(ConsumerSlot slot, Plan plan) {
    int rows = 0;
    for (Part part : parts) {
      if (!part.samples().stream()
          .allMatch(sample -> part.isFor(slot) && slot.leases.wants(sample))) {
        return false;
      }
      rows += part.samples().size();
    }
    return rows == plan.wholeRows(slot.leases.owed);
  }

  List<Long> take(ConsumerSlot slot) {
    takenBy.set(slot.number);
    List<Long> samples = new ArrayList<>();
    for (Part part : parts) {
      if (part.isFor(slot)) {
        part.owed().clear(slot.number);
        samples.addAll(slot.leases.wantedOf(part.samples()));
      }
    }
    return samples;
  }

  /** Returns its samples to the bags that they are owed in. */
  void putBack() {
    for (Part part : parts) {
      part.samples().forEach(sample -> part.unwanted().add(sample.intValue()));
      part.owedSamples().add(part.owed(), part.unwanted());
    }
  }
}
