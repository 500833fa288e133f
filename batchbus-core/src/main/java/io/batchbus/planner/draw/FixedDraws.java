package io.batchbus.planner.draw;

import io.batchbus.planner.order.WindowedShuffle;
import java.util.HashMap;
import java.util.Map;

/**
 * Drawn epochs in an order that follows from the seed alone, so that several nodes agree on it.
 * Each epoch takes the next stretch of each source's rounds.
 */
public final class FixedDraws {
  private static final int MAX_REMEMBERED = 1024;

  private record Round(int source, long number) {}

  private final Quotas quotas;
  private final int length;
  private final long seed;
  private final Map<Round, WindowedShuffle> orders = new HashMap<>();

  public FixedDraws(Quotas quotas, long seed) {
    this.quotas = quotas;
    this.seed = seed;
    length = quotas.length();
  }

  /**
   * Each source in turn takes its rows evenly from the positions that those before it have left.
   */
  public long ticketAt(long pass, long position) {
    long place = position;
    long left = length;
    for (int source = 0; ; source++) {
      long rows = quotas.rows().get(source);
      long before = place * rows / left;
      if ((place + 1) * rows / left > before) {
        return ticketOf(source, pass * rows + before);
      }
      place -= before;
      left -= rows;
    }
  }

  private long ticketOf(int source, long number) {
    Tickets tickets = quotas.tickets();
    if (orders.size() == MAX_REMEMBERED) {
      orders.clear();
    }
    long round = number / tickets.count(source);
    WindowedShuffle order =
        orders.computeIfAbsent(
            new Round(source, round), _ -> tickets.shuffle(source, seed, 0, round));
    return tickets.inRound(source, order.sampleAt(number % tickets.count(source)), round);
  }
}
