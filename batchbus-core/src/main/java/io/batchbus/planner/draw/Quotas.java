package io.batchbus.planner.draw;

import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;

/** How many rows an epoch has of each source of those tickets. */
public record Quotas(Tickets tickets, List<Integer> rows) {
  /** Divides an epoch by those shares. Rows that are left over go to the largest remainders. */
  public static Quotas of(Tickets tickets, List<Double> shares, int length) {
    double largest = Collections.max(shares);
    double total = shares.stream().mapToDouble(share -> share / largest).sum();
    double[] exact =
        shares.stream().mapToDouble(share -> share / largest / total * length).toArray();
    int[] rows = Arrays.stream(exact).mapToInt(each -> (int) each).toArray();
    IntStream.range(0, rows.length)
        .boxed()
        .sorted(Comparator.comparingDouble(source -> rows[source] - exact[source]))
        .limit(length - IntStream.of(rows).sum())
        .toList()
        .forEach(source -> rows[source]++);
    return new Quotas(tickets, IntStream.of(rows).boxed().toList());
  }

  public int length() {
    return rows.stream().mapToInt(Integer::intValue).sum();
  }
}
