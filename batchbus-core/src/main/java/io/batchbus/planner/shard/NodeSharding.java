package io.batchbus.planner.shard;

import io.batchbus.planner.order.WindowedShuffle;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.Function;
import java.util.function.IntUnaryOperator;
import java.util.function.LongPredicate;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * One node's rows of a job's epochs, which every node works out for itself.
 *
 * <p>A seed and a pass fix one order for the job. A round is the next sample for every rank, so a
 * global batch is some whole rounds at any batch size. The node's rows are numbered by tickets,
 * round after round. Repeats fill the last round.
 */
public final class NodeSharding {
  private static final int MAX_REMEMBERED = 16;

  /**
   * What makes two jobs' rows equal, apart from the pass.
   *
   * @param stepRounds the rounds that are dealt together: the batch size if that is by locality, or
   *     1
   * @param start the place in the order where the first round begins, under one such step
   * @param skipsWindows whether the order is uniform although the source has several windows
   */
  public record Key(Optional<BitSet> subset, int stepRounds, long start, boolean skipsWindows) {}

  /** A row, and how many samples of the order the job has had once its round is done. */
  public record Slot(long sample, long through, boolean isRepeat) {}

  private record Step(long pass, long number) {}

  public final Key key;
  private final Plan plan;
  private final NodeRanks node;
  private final IntUnaryOperator holders;
  private final int @Nullable [] members;
  private final long size;
  private final long rounds;
  private final Map<Long, WindowedShuffle> orders = new HashMap<>();
  private final Map<Step, long[]> steps = new HashMap<>();

  /** Takes the plan of the whole source, and the node whose cache holds each sample. */
  public NodeSharding(Plan source, NodeRanks node, Key key, IntUnaryOperator holders) {
    this.node = node;
    this.key = key;
    this.holders = holders;
    int[] chosen = key.subset().map(subset -> subset.stream().toArray()).orElse(null);
    members = chosen;
    size = chosen == null ? source.samples() : chosen.length;
    rounds = Math.ceilDiv(size - key.start(), node.world());
    plan =
        source.with(
            source
                .pieces()
                .filter(_ -> !key.skipsWindows())
                .map(pieces -> chosen == null ? pieces : pieces.among(chosen)));
  }

  public long tickets() {
    return rounds * node.ranks();
  }

  /** Returns the first ticket after a step that ended with that many samples had. */
  public long ticketAfter(long through) {
    return Math.ceilDiv(through - key.start(), node.world()) * node.ranks();
  }

  public Slot slot(long pass, long ticket) {
    long round = ticket / node.ranks();
    long position = key.start() + round * node.world() + node.firstRank() + ticket % node.ranks();
    if (node.localises()) {
      long rows = (long) key.stepRounds() * node.ranks();
      position =
          remembered(steps, new Step(pass, ticket / rows), this::deal)[(int) (ticket % rows)];
    }
    long through = Math.min(size, key.start() + (round + 1) * node.world());
    return new Slot(sampleAt(pass, position), through, position >= size);
  }

  /** Returns this node's positions in a global batch. */
  private long[] deal(Step step) {
    long firstRound = step.number() * key.stepRounds();
    long first = key.start() + firstRound * node.world();
    int count = Math.toIntExact(Math.min(key.stepRounds(), rounds - firstRound) * node.world());
    int[] held = new int[count];
    Arrays.setAll(
        held,
        i ->
            first + i < size
                ? holders.applyAsInt((int) sampleAt(step.pass(), first + i))
                : LocalityBalancer.NOBODY);
    int[] takers = LocalityBalancer.balance(held, node.world() / node.ranks());
    return IntStream.range(0, count)
        .filter(i -> takers[i] == node.node())
        .mapToLong(i -> first + i)
        .toArray();
  }

  private long sampleAt(long pass, long position) {
    return memberAt(plan.shuffled() ? orderOf(pass).sampleAt(position % size) : position % size);
  }

  private long memberAt(long place) {
    return members == null ? place : members[(int) place];
  }

  private WindowedShuffle orderOf(long pass) {
    return remembered(orders, pass, _ -> new WindowedShuffle(plan, size, pass));
  }

  /** Returns the first good sample from that one on, to stand in for it. */
  public OptionalLong goodFrom(long sample, LongPredicate isBad) {
    long place = members == null ? sample : Arrays.binarySearch(members, (int) sample);
    return LongStream.range(place, place + size)
        .map(each -> memberAt(each % size))
        .filter(isBad.negate())
        .findFirst();
  }

  /** Returns a sample of each piece in the next window, if those tickets enter a window. */
  public List<Long> foreseen(long pass, List<Long> tickets) {
    List<Action> actions = new ArrayList<>();
    if (plan.shuffled() && plan.pieces().isPresent()) {
      int window = windowOf(pass, tickets.getLast());
      if (tickets.getFirst() == 0 || window != windowOf(pass, tickets.getFirst() - 1)) {
        orderOf(pass).foreseeAfter(window, actions);
      }
    }
    return actions.stream()
        .flatMap(action -> ((Action.Foresee) action).samples().stream())
        .map(this::memberAt)
        .toList();
  }

  private int windowOf(long pass, long ticket) {
    return orderOf(pass).windowAt(key.start() + ticket / node.ranks() * node.world());
  }

  private static <K, V> V remembered(Map<K, V> memory, K key, Function<K, V> maker) {
    if (memory.size() == MAX_REMEMBERED) {
      memory.clear();
    }
    return memory.computeIfAbsent(key, maker);
  }
}
