package io.batchbus.server.group;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.planner.shard.NodeRanks;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.server.group.SimulatedStream.Rank;
import io.batchbus.server.group.SimulatedStream.Row;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Each node of a job has a stream of its own, and they never talk to each other. */
class NodesTest {
  /** Returns the rows of an epoch, for each node. */
  private static List<List<Row>> epoch(
      int size, int nodes, int ranks, Set<Long> bad, Optional<BitSet> had) {
    return IntStream.range(0, nodes)
        .mapToObj(
            node ->
                rowsOf(new NodeRanks(node * ranks, ranks, nodes * ranks, false), size, bad, had))
        .toList();
  }

  private static List<Row> rowsOf(NodeRanks node, int size, Set<Long> bad, Optional<BitSet> had) {
    try (SimulatedStream stream = new SimulatedStream(size, Optional.of(node), bad)) {
      return rowsOf(stream, node, size, had);
    }
  }

  private static List<Row> rowsOf(
      SimulatedStream stream, NodeRanks node, int size, Optional<BitSet> had) {
    List<Rank> ranks =
        IntStream.range(0, node.ranks())
            .mapToObj(rank -> stream.attach(rank, node.ranks()))
            .toList();
    ranks.forEach(rank -> rank.begin(had));
    for (int step = 0; step < size; step++) {
      ranks.forEach(Rank::take);
      ranks.forEach(Rank::release);
    }
    assertTrue(ranks.stream().allMatch(rank -> rank.hasEnded));
    return ranks.getFirst().rows;
  }

  private static List<Long> samplesOf(Stream<Row> rows) {
    return rows.filter(row -> !row.isPadding()).map(Row::sample).sorted().toList();
  }

  @Test
  void nodesTakeEqualStepsAndTogetherEveryGoodSampleOnce() {
    SplittableRandom random = new SplittableRandom(1);
    for (int trial = 0; trial < 100; trial++) {
      int size = random.nextInt(10, 90);
      int nodes = random.nextInt(1, 5);
      int ranks = random.nextInt(1, 4);
      Set<Long> bad = random.longs(random.nextInt(4), 0, size).boxed().collect(Collectors.toSet());
      List<List<Row>> epoch = epoch(size, nodes, ranks, bad, Optional.empty());
      epoch.forEach(rows -> assertEquals(Math.ceilDiv(size, nodes * ranks) * ranks, rows.size()));
      assertEquals(
          LongStream.range(0, size).boxed().filter(sample -> !bad.contains(sample)).toList(),
          samplesOf(epoch.stream().flatMap(List::stream)));
    }
  }

  @Test
  void aJobResumesOnAnotherNumberOfNodesWithExactlyTheRest() {
    List<List<Row>> first = epoch(50, 2, 2, Set.of(), Optional.empty());
    BitSet had = new BitSet();
    first.getFirst().subList(0, 6).forEach(row -> had.set(row.place()));
    Stream<Row> before = first.stream().flatMap(rows -> rows.stream().limit(6));
    Stream<Row> rest = epoch(50, 3, 1, Set.of(), Optional.of(had)).stream().flatMap(List::stream);
    assertEquals(LongStream.range(0, 50).boxed().toList(), samplesOf(Stream.concat(before, rest)));
  }

  @Test
  void aStoredPlaceIsTwiceTheSamplesHadAndMayBeOneMore() {
    for (int place : List.of(24, 25)) {
      BitSet had = new BitSet();
      had.set(place);
      List<List<Row>> rest = epoch(50, 2, 1, Set.of(), Optional.of(had));
      assertEquals(38, samplesOf(rest.stream().flatMap(List::stream)).size());
    }
  }

  private static List<Row> bucketed(NodeRanks node, int size, Optional<BitSet> had) {
    try (SimulatedStream stream = SimulatedStream.bucketing(size, node)) {
      return rowsOf(stream, node, size, had);
    }
  }

  @Test
  void bucketedNodesTakeEverySampleOnceInLikeBatchesAndResumeAtAnyStep() {
    int size = 301;
    List<NodeRanks> nodes = List.of(new NodeRanks(0, 2, 3, false), new NodeRanks(2, 1, 3, false));
    List<List<Row>> epoch =
        nodes.stream().map(node -> bucketed(node, size, Optional.empty())).toList();
    assertEquals(
        LongStream.range(0, size).filter(n -> n != 7).boxed().toList(),
        samplesOf(epoch.stream().flatMap(List::stream)));
    List<Integer> lengths =
        epoch.getFirst().stream().map(row -> SimulatedStream.lengthOf(row.sample())).toList();
    double gap =
        IntStream.range(0, lengths.size() / 2)
            .map(n -> Math.abs(lengths.get(2 * n) - lengths.get(2 * n + 1)))
            .average()
            .orElseThrow();
    assertEquals(11, gap, 4); // It is 33 by chance.
    for (int steps : List.of(1, 4, 7, 49, 50)) {
      BitSet had = new BitSet();
      epoch.getLast().subList(0, 2 * steps).forEach(row -> had.set(row.place()));
      List<Row> all = epoch.getFirst();
      assertEquals(
          all.subList(4 * steps, all.size()), bucketed(nodes.getFirst(), size, Optional.of(had)));
    }
  }

  @Test
  void anOffsetOrReorderingIsRefused() {
    NodeRanks node = new NodeRanks(0, 1, 2, false);
    try (SimulatedStream stream = new SimulatedStream(50, Optional.of(node), Set.of())) {
      for (Frame.Slicing slicing :
          List.of(new Frame.Slicing(1, 0, false), new Frame.Slicing(0, 1, false))) {
        assertThrows(ProtocolException.class, () -> stream.attach(0, 1, slicing, Optional.empty()));
      }
      stream.attach(0, 1, new Frame.Slicing(0, 0, true), Optional.empty());
    }
  }
}
