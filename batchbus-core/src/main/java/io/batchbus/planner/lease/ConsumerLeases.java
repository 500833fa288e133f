package io.batchbus.planner.lease;

import io.batchbus.planner.draw.DrawnEpoch;
import io.batchbus.planner.plan.Demand;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One consumer's leases, whatever the pace. A lease moves from {@code pending} (its block is being
 * prepared) to {@code offered} (the consumer's buffer) to {@code held} (the consumer took it).
 */
public final class ConsumerLeases {
  /**
   * A place in the consumer's order, with its samples and the number owed after them.
   *
   * @param marks what the consumer is to note of each, if that is not the sample itself
   */
  public record Lease(int block, List<Long> samples, List<Integer> marks, long remaining) {}

  /** What {@link #nextWanted} returns at the end. */
  public static final int NONE = Integer.MAX_VALUE;

  public final int id;
  public final int recipe;
  public final int batchSize;
  public final boolean joinsNow;
  public final Deque<Lease> pending = new ArrayDeque<>();
  public final Deque<Lease> offered = new ArrayDeque<>();
  public final BitSet held = new BitSet();

  public Optional<BitSet> subset = Optional.empty();

  /** Whether a bad sample takes a place in its batch, as it does in a group of ranks. */
  public boolean countsBadSamples;

  /** Under bucketing, the places that its latest batch still has free. */
  public int freePlaces;

  /** Whether it is inside an epoch. */
  public boolean reading;

  /** Whether it reads no more, and only holds blocks. */
  public boolean left;

  /** Whether its process is in an epoch of a longer stream, or in another of this one. */
  public boolean busyElsewhere;

  /** It has had, or abandoned, the pass before this one. */
  public long firstNewPass;

  /** The samples of this epoch that it has no lease on yet. */
  public long owed;

  /** See {@code Demand}. */
  public long leastPass;

  public Optional<DrawnEpoch> drawn = Optional.empty();
  public Optional<Demand.Chunks> chunks = Optional.empty();

  /** Whether its latest beginning or end changed the samples that it wants. */
  public boolean wantsOthersNow;

  /** Its subset, without what it had of this epoch before it resumed. Null for all. */
  private @Nullable BitSet wanted;

  /** The size of the source when its epoch began. */
  private int limit = NONE;

  public long lastHeardNs;
  public long lastMovedNs;

  /** Since when it could have moved, and has not. */
  public long idleSinceNs;

  public ConsumerLeases(int id, int recipe, int batchSize, boolean joinsNow, long nowNs) {
    this.id = id;
    this.recipe = recipe;
    this.batchSize = batchSize;
    this.joinsNow = joinsNow;
    lastHeardNs = nowNs;
    lastMovedNs = nowNs;
    idleSinceNs = nowNs;
  }

  /** Sets what it wants of a source of that size; of any size, between its epochs. */
  @SuppressWarnings("ReferenceEquality") // The planner keeps one copy of equal subsets.
  public void want(Optional<BitSet> samples, int size) {
    wantsOthersNow = wanted != samples.orElse(null);
    wanted = samples.orElse(null);
    limit = size;
    owed = wanted == null ? size : wanted.cardinality();
  }

  public boolean wants(long sample) {
    return sample < limit && (wanted == null || wanted.get((int) sample));
  }

  public List<Long> wantedOf(List<Long> samples) {
    List<Long> found = new ArrayList<>(samples.size());
    for (Long sample : samples) {
      if (wants(sample)) {
        found.add(sample);
      }
    }
    return found;
  }

  public int nextWanted(int from) {
    int next = wanted == null ? from : wanted.nextSetBit(from);
    return next < 0 || next >= limit ? NONE : next;
  }

  public boolean wantsAllOf(int size) {
    return wanted == null && limit >= size;
  }

  @SuppressWarnings("ReferenceEquality") // The planner keeps one copy of equal subsets.
  public boolean wantsTheSameAs(ConsumerLeases other) {
    return wanted == other.wanted && limit == other.limit;
  }

  public void lease(int block, List<Long> samples) {
    lease(block, samples, List.of());
  }

  public void lease(int block, List<Long> samples, List<Integer> marks) {
    owed -= samples.size();
    pending.add(new Lease(block, samples, marks, owed));
  }

  /** Returns whether it gets no offer before it has a further block. A chunk is offered whole. */
  public boolean hasNothingComing() {
    return offered.isEmpty() && (pending.isEmpty() || chunks.isPresent());
  }

  public boolean hasLeaseOn(int block) {
    return held.get(block)
        || Stream.concat(pending.stream(), offered.stream())
            .anyMatch(lease -> lease.block() == block);
  }

  /** It began or ended an epoch, or took a block. */
  public void moved(long nowNs) {
    lastMovedNs = nowNs;
    idleSinceNs = nowNs;
  }

  /** Returns how many of its leases it has not taken yet. */
  public int ahead() {
    return pending.size() + offered.size();
  }
}
