package io.batchbus.planner.draw;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;

/**
 * How far a consumer is in a drawn epoch. All of that is in one bitmap, its marks. A client stores
 * them, sets the bit that comes with each row, and needs to understand nothing of them.
 *
 * <pre>
 * | for each source: i32 tickets, i32 rounds, i32 carried | for each source and round: a bit for each ticket |
 * </pre>
 *
 * <p>A round may span epochs. The tickets that were done before this epoch are its carried ones.
 * Checkpoints hold this layout.
 */
public final class DrawnEpoch {
  private static final int HEADER_BITS = 3 * Integer.SIZE;

  /** One source's part of a bitmap. */
  private record Region(int start, int tickets, int rounds, int carried) {
    BitSet in(BitSet marks) {
      return marks.get(start, start + tickets * rounds);
    }
  }

  public final Tickets tickets;
  public final SourceCounts counts;
  private final List<Region> regions = new ArrayList<>();
  private final BitSet marks;

  private final int[] rounds;
  private final int[] leftInRound;

  /** Returns whether the marks of such epochs fit into a bitmap. */
  public static boolean canMark(Quotas quotas) {
    Tickets tickets = quotas.tickets();
    return (long) tickets.sources() * HEADER_BITS
            + quotas.length()
            + 2L * tickets.first(tickets.sources())
        < Integer.MAX_VALUE;
  }

  /** Starts an epoch that goes on with the rounds of the one with those marks, if they fit. */
  public static DrawnEpoch after(Quotas quotas, BitSet earlier) {
    List<BitSet> carried = new ArrayList<>();
    for (Region region : regionsOf(quotas.tickets(), earlier).orElse(List.of())) {
      BitSet done = region.in(earlier);
      int lastRound = done.isEmpty() ? 0 : (done.length() - 1) / region.tickets * region.tickets;
      BitSet round = done.get(lastRound, lastRound + region.tickets);
      carried.add(round.cardinality() == region.tickets ? new BitSet() : round);
    }
    while (carried.size() < quotas.tickets().sources()) {
      carried.add(new BitSet());
    }
    return new DrawnEpoch(quotas, carried, carried.stream().map(BitSet::cardinality).toList());
  }

  /** Goes on with the epoch that has those marks, unless it had other tickets. */
  public static Optional<DrawnEpoch> resuming(Quotas quotas, BitSet marks) {
    return regionsOf(quotas.tickets(), marks)
        .map(
            regions ->
                new DrawnEpoch(
                    quotas,
                    regions.stream().map(region -> region.in(marks)).toList(),
                    regions.stream().map(Region::carried).toList()));
  }

  private static Optional<List<Region>> regionsOf(Tickets tickets, BitSet marks) {
    int start = tickets.sources() * HEADER_BITS;

    List<Region> regions = new ArrayList<>();
    for (int source = 0; source < tickets.sources(); source++) {
      Region region =
          new Region(
              start,
              numberIn(marks, source, 0),
              numberIn(marks, source, 1),
              numberIn(marks, source, 2));
      long end = start + (long) region.tickets * region.rounds;
      if (region.tickets != tickets.count(source)
          || Math.min(region.rounds, region.carried) < 0
          || region.carried > region.tickets
          || end > Integer.MAX_VALUE) {
        return Optional.empty();
      }
      regions.add(region);
      start = (int) end;
    }
    return Optional.of(regions);
  }

  private DrawnEpoch(Quotas wanted, List<BitSet> done, List<Integer> carried) {
    tickets = wanted.tickets();
    int[] quotas = wanted.rows().stream().mapToInt(Integer::intValue).toArray();
    int[] taken = new int[quotas.length];
    rounds = new int[quotas.length];
    leftInRound = new int[quotas.length];
    int start = quotas.length * HEADER_BITS;
    marks = new BitSet();
    for (int source = 0; source < quotas.length; source++) {
      int count = tickets.count(source);
      int bits = Math.max(done.get(source).length(), carried.get(source) + quotas[source]);
      Region region =
          new Region(start, count, count == 0 ? 0 : Math.ceilDiv(bits, count), carried.get(source));
      regions.add(region);
      putHeader(source, region.tickets, region.rounds, region.carried);
      start += count * region.rounds;
    }

    for (int source = 0; source < quotas.length; source++) {
      Region region = regions.get(source);
      done.get(source).stream().forEach(bit -> marks.set(region.start + bit));
      taken[source] =
          Math.clamp(done.get(source).cardinality() - region.carried, 0, quotas[source]);
      findRound(source);
    }
    counts = new SourceCounts(quotas, taken);
  }

  private static int numberIn(BitSet marks, int source, int place) {
    int first = source * HEADER_BITS + place * Integer.SIZE;
    return marks.get(first, first + Integer.SIZE).stream().map(bit -> 1 << bit).sum();
  }

  private void putHeader(int source, int... numbers) {
    for (int bit = 0; bit < HEADER_BITS; bit++) {
      marks.set(
          source * HEADER_BITS + bit,
          (numbers[bit / Integer.SIZE] >> (bit % Integer.SIZE) & 1) != 0);
    }
  }

  private void findRound(int source) {
    Region region = regions.get(source);
    for (leftInRound[source] = region.tickets; rounds[source] < region.rounds; rounds[source]++) {
      int first = markOf(source, 0);
      int done = marks.get(first, first + region.tickets).cardinality();
      if (done < region.tickets) {
        leftInRound[source] -= done;
        return;
      }
    }
  }

  private int markOf(int source, int place) {
    Region region = regions.get(source);
    return region.start + rounds[source] * region.tickets + place;
  }

  /** Returns a copy of its marks. */
  public BitSet marks() {
    return (BitSet) marks.clone();
  }

  /** Returns how many rows are still to come. */
  public long owed() {
    return counts.owed();
  }

  public int round(int source) {
    return rounds[source];
  }

  /** Returns whether the source's current round still lacks the ticket at that place. */
  public boolean lacks(int source, int place) {
    return rounds[source] == regions.get(source).rounds || !marks.get(markOf(source, place));
  }

  /** Counts a ticket that it lacks as the epoch's next row, and returns that row's mark. */
  public int take(int source, int place) {
    int mark = markOf(source, place);
    marks.set(mark);
    counts.add(source);
    if (--leftInRound[source] == 0) {
      findRound(source);
    }
    return mark;
  }
}
