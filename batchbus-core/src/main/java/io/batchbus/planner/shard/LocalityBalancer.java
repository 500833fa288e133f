package io.batchbus.planner.shard;

import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.PriorityQueue;
import java.util.Queue;
import java.util.function.ToIntFunction;
import java.util.stream.IntStream;

/**
 * Deals a global batch so that only the imbalance between the nodes' caches moves (Yang and Cong,
 * 2019).
 */
public final class LocalityBalancer {
  /** The holder of a member that no node has. */
  public static final int NOBODY = -1;

  private LocalityBalancer() {}

  /**
   * Returns the node that takes each member, given the node that holds it. All take equally many.
   */
  public static int[] balance(int[] holders, int nodes) {
    int quota = holders.length / nodes;
    int[] takers = new int[holders.length];
    int[] lacking = new int[nodes];
    Arrays.fill(lacking, quota);
    Deque<Integer> unheld = new ArrayDeque<>();
    Map<Integer, Deque<Integer>> surpluses = new HashMap<>();
    for (int member = 0; member < holders.length; member++) {
      int holder = holders[member];
      if (holder == NOBODY) {
        unheld.add(member);
      } else if (lacking[holder] == 0) {
        surpluses.computeIfAbsent(holder, _ -> new ArrayDeque<>()).add(member);
      } else {
        lacking[holder]--;
        takers[member] = holder;
      }
    }
    Queue<Integer> deficits = largestFirst(node -> lacking[node]);
    IntStream.range(0, nodes).filter(node -> lacking[node] > 0).forEach(deficits::add);
    Queue<Integer> givers =
        largestFirst(node -> Objects.requireNonNull(surpluses.get(node)).size());
    givers.addAll(surpluses.keySet());
    while (!deficits.isEmpty()) {
      int taker = deficits.remove();
      int giver = unheld.isEmpty() ? givers.remove() : NOBODY;
      Deque<Integer> members = surpluses.getOrDefault(giver, unheld);
      for (; lacking[taker] > 0 && !members.isEmpty(); lacking[taker]--) {
        takers[members.remove()] = taker;
      }
      if (lacking[taker] > 0) {
        deficits.add(taker);
      }
      if (giver != NOBODY && !members.isEmpty()) {
        givers.add(giver);
      }
    }
    return takers;
  }

  private static Queue<Integer> largestFirst(ToIntFunction<Integer> amount) {
    return new PriorityQueue<>(
        Comparator.comparingInt(amount).reversed().thenComparing(Comparator.naturalOrder()));
  }
}
