package io.batchbus.planner.shard;

import io.batchbus.planner.draw.FixedDraws;
import io.batchbus.planner.draw.Quotas;
import io.batchbus.planner.order.WindowedShuffle;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import io.batchbus.source.SampleRandom;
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
   * @param draws present if the epochs are drawn. A row then has one of their tickets as its sample
   */
  public record Key(
      Optional<BitSet> subset,
      Optional<Quotas> draws,
      int stepRounds,
      long start,
      boolean skipsWindows) {}

  /** A row. */
  public record Slot(long sample, boolean isRepeat) {}

  private record Step(long pass, long number) {}

  public final Key key;
  private final Plan plan;
  private final NodeRanks node;
  private final IntUnaryOperator holders;
  private final int @Nullable [] members;
  private final Optional<FixedDraws> draws;
  private final long size;
  private final long rounds;
  private final Map<Long, WindowedShuffle> orders = new HashMap<>();
  private final Map<Step, long[]> steps = new HashMap<>();

  /** Takes the plan of the whole source, and the node whose cache holds each sample. */
  public NodeSharding(Plan source, NodeRanks node, Key key, IntUnaryOperator holders) {
    this.node = node;
    this.key = key;
    this.holders = holders;
    int[] chosen =
        key.subset()
            .filter(_ -> key.draws().isEmpty())
            .map(subset -> subset.stream().toArray())
            .orElse(null);
    members = chosen;
    draws = key.draws().map(quotas -> new FixedDraws(quotas, source.seed()));
    size =
        key.draws()
            .map(quotas -> (long) quotas.length())
            .orElse(chosen == null ? source.samples() : chosen.length);
    rounds = Math.ceilDiv(size - key.start(), node.world());
    plan =
        source.with(
            source
                .pieces()
                .filter(_ -> !key.skipsWindows() && key.draws().isEmpty())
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
    long first = key.start() + ticket / node.ranks() * node.world();
    // A mixture's sources take turns, which must not give each of them its own ranks.
    long turn = draws.isEmpty() ? 0 : Math.floorMod(SampleRandom.hash(pass, first), node.world());
    long position = first + (node.firstRank() + ticket % node.ranks() + turn) % node.world();
    if (node.localises()) {
      long rows = (long) key.stepRounds() * node.ranks();
      position =
          remembered(steps, new Step(pass, ticket / rows), this::deal)[(int) (ticket % rows)];
    }
    return new Slot(sampleAt(pass, position), position >= size);
  }

  /** Returns how many samples of the order the job has had once that ticket's round is done. */
  public long through(long ticket) {
    return Math.min(size, key.start() + (ticket / node.ranks() + 1) * node.world());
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
                ? holderOf(sampleAt(step.pass(), first + i))
                : LocalityBalancer.NOBODY);
    int[] takers = LocalityBalancer.balance(held, node.world() / node.ranks());
    return IntStream.range(0, count)
        .filter(i -> takers[i] == node.node())
        .mapToLong(i -> first + i)
        .toArray();
  }

  private int holderOf(long sample) {
    return holders.applyAsInt(
        key.draws().map(quotas -> quotas.tickets().sampleNear(sample)).orElse(sample).intValue());
  }

  private long sampleAt(long pass, long position) {
    if (draws.isPresent()) {
      return draws.get().ticketAt(pass, position % size);
    }
    return memberAt(plan.shuffled() ? orderOf(pass).sampleAt(position % size) : position % size);
  }

  private long memberAt(long place) {
    return members == null ? place : members[(int) place];
  }

  private WindowedShuffle orderOf(long pass) {
    return remembered(
        orders, pass, _ -> new WindowedShuffle(plan.pieces(), size, plan.seed(), pass));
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
        orderOf(pass).piecesAfter(window).map(Action.Foresee::new).ifPresent(actions::add);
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
