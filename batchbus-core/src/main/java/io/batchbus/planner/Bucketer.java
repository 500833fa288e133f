package io.batchbus.planner;

import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.lease.ConsumerLeases.Lease;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Demand;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.ToDoubleFunction;
import java.util.stream.IntStream;

/**
 * Reorders a consumer's prepared blocks, which have one row each, into batches of like samples.
 *
 * <p>A batch is the oldest row of a window, and the rows there that are most like it. The oldest is
 * as random as the stream's order, and so is the order of the batches. Each consumer has its own
 * window over blocks that all share, so their batch sizes may differ. In a fixed order, the {@link
 * ChunkSorter} makes the batches.
 */
final class Bucketer {
  private final Plan plan;
  private final BlockTable blocks;

  /** By recipe and block. That of a bad sample is NaN. */
  private final Map<Integer, Map<Integer, Double>> keys = new HashMap<>();

  Bucketer(Plan plan, BlockTable blocks) {
    this.plan = plan;
    this.blocks = blocks;
  }

  void measure(Action.Prepare order, double key) {
    keys.computeIfAbsent(order.recipe(), _ -> new HashMap<>()).put(order.block(), key);
  }

  void forgetRecipe(int recipe) {
    keys.remove(recipe);
  }

  /** Takes what is to be offered next out of the pending leases; nothing if that must wait. */
  List<Lease> next(ConsumerLeases leases) {
    if (leases.chunks.isPresent()) {
      return nextChunk(leases, leases.chunks.get());
    }
    int ahead = plan.blocksAhead(leases.batchSize);
    int size =
        (int) Math.max(ahead / 2 + 1, ahead - (long) plan.bufferBatches() * leases.batchSize);
    // A consumer that has nothing, and can get no further block, must do with a smaller window.
    boolean mayGrow = leases.pending.size() < size && leases.owed > 0 && !leases.offered.isEmpty();
    if (mayGrow || leases.pending.isEmpty()) {
      return List.of();
    }
    List<Lease> window = new ArrayList<>();
    for (Iterator<Lease> all = leases.pending.iterator(); all.hasNext() && window.size() < size; ) {
      window.add(all.next());
      if (blocks.isPreparing(window.getLast().block(), leases.recipe)) {
        return List.of();
      }
    }

    boolean isLast = leases.owed == 0 && window.size() == leases.pending.size();
    List<Lease> chosen = new Window(leases, window, keyOf(leases)).take(isLast);
    BitSet taken = new BitSet();
    chosen.forEach(lease -> taken.set(lease.block()));
    leases.pending.removeIf(lease -> taken.get(lease.block()));
    return numbered(leases, chosen);
  }

  private List<Lease> nextChunk(ConsumerLeases leases, Demand.Chunks chunks) {
    long size = Math.min(plan.chunkRows(leases.batchSize), leases.owed + leases.pending.size());
    if (size == 0 || leases.pending.size() < size) {
      return List.of();
    }
    List<Lease> chunk = leases.pending.stream().limit(size).toList();
    if (chunk.stream().anyMatch(lease -> blocks.isPreparing(lease.block(), leases.recipe))) {
      return List.of();
    }
    chunk.forEach(_ -> leases.pending.remove());
    List<Lease> sorted = new ChunkSorter(chunks, leases.batchSize, keyOf(leases)).sort(chunk);
    sorted.subList(0, chunks.done()).forEach(lease -> blocks.release(lease.block()));
    leases.chunks = Optional.of(new Demand.Chunks(chunks.ranks(), chunks.seed(), 0));
    return numbered(leases, sorted.subList(chunks.done(), sorted.size()));
  }

  private ToDoubleFunction<Lease> keyOf(ConsumerLeases leases) {
    Map<Integer, Double> own = Objects.requireNonNull(keys.get(leases.recipe));
    return lease -> Objects.requireNonNull(own.get(lease.block()));
  }

  private static List<Lease> numbered(ConsumerLeases leases, List<Lease> chosen) {
    long remaining = leases.owed + leases.pending.size() + chosen.size();
    List<Lease> offers = new ArrayList<>();
    for (Lease lease : chosen) {
      offers.add(new Lease(lease.block(), lease.samples(), lease.marks(), --remaining));
    }
    return offers;
  }

  /** Prepared rows, oldest first. */
  private static final class Window {
    private final ConsumerLeases leases;
    private final ToDoubleFunction<Lease> key;
    private final List<Lease> good;
    private final List<Lease> bad;
    private final List<Lease> sorted;
    private final List<Lease> chosen = new ArrayList<>();

    Window(ConsumerLeases leases, List<Lease> rows, ToDoubleFunction<Lease> key) {
      this.leases = leases;
      this.key = key;
      good = rows.stream().filter(row -> !Double.isNaN(key.applyAsDouble(row))).toList();
      bad = rows.stream().filter(row -> Double.isNaN(key.applyAsDouble(row))).toList();
      sorted = new ArrayList<>(good);
      sorted.sort(Comparator.comparingDouble(key));
    }

    /** Returns the bad samples and one batch, or at the end of an epoch all rows. */
    List<Lease> take(boolean isLast) {
      chosen.addAll(bad);
      int free = fillPlaces(leases.countsBadSamples ? bad.size() : 0);
      if (!good.isEmpty() && (!isLast || free < leases.batchSize)) {
        List<Lease> nearest = nearest(Math.min(free, sorted.size()));
        chosen.addAll(nearest);
        fillPlaces(nearest.size());
        nearest.clear();
      }
      if (isLast) {
        takeTheRest();
      }
      return chosen;
    }

    /** Returns how many places the current batch then has free. */
    private int fillPlaces(int count) {
      leases.freePlaces = Math.floorMod(leases.freePlaces - count, leases.batchSize);
      return leases.freePlaces == 0 ? leases.batchSize : leases.freePlaces;
    }

    /** Returns the narrowest run of the sorted rows that holds the oldest. */
    private List<Lease> nearest(int count) {
      int oldest = sorted.indexOf(good.getFirst());
      int start =
          IntStream.rangeClosed(
                  Math.max(0, oldest - count + 1), Math.min(oldest, sorted.size() - count))
              .boxed()
              .min(
                  Comparator.comparingDouble(
                      first ->
                          key.applyAsDouble(sorted.get(first + count - 1))
                              - key.applyAsDouble(sorted.get(first))))
              .orElseThrow();
      return sorted.subList(start, start + count);
    }

    /**
     * Cuts the sorted rows into batches. The short one may be dropped, so it comes last, and starts
     * at the newest row, which is any with equal chance.
     */
    private void takeTheRest() {
      List<Lease> shortBatch = new ArrayList<>();
      int start = good.isEmpty() ? 0 : Math.max(0, sorted.indexOf(good.getLast()));
      while (sorted.size() % leases.batchSize != 0) {
        shortBatch.add(sorted.remove(start < sorted.size() ? start : 0));
      }
      Map<Lease, Integer> batches = new HashMap<>();
      sorted.forEach(row -> batches.put(row, batches.size() / leases.batchSize));
      good.stream()
          .filter(batches::containsKey)
          .map(batches::get)
          .distinct()
          .forEach(
              batch ->
                  chosen.addAll(
                      sorted.subList(batch * leases.batchSize, (batch + 1) * leases.batchSize)));
      chosen.addAll(shortBatch);
    }
  }
}
