package io.batchbus.planner;

import io.batchbus.planner.lease.ConsumerLeases.Lease;
import io.batchbus.planner.plan.Demand;
import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.function.ToDoubleFunction;
import java.util.stream.IntStream;

/**
 * Makes batches of like samples in the fixed order of a job on several nodes.
 *
 * <p>Each rank's rows of a chunk of steps are sorted, and cut into batches. All nodes take those in
 * the same random order, so that the batches of one step are alike. The result follows from the
 * rows alone. So a job that resumes prepares its chunk again, and leaves out the steps that it has
 * had.
 *
 * @param stepRows those of all ranks on this node
 */
record ChunkSorter(Demand.Chunks chunks, int stepRows, ToDoubleFunction<Lease> key) {
  /** Takes rows in the order of their tickets. Each is then marked with the ticket of its place. */
  List<Lease> sort(List<Lease> rows) {
    int first = rows.getFirst().samples().getFirst().intValue();
    int steps = rows.size() / stepRows;
    int batchSize = stepRows / chunks.ranks();
    List<List<Lease>> byRank = new ArrayList<>();
    for (int rank = 0; rank < chunks.ranks(); rank++) {
      byRank.add(
          IntStream.iterate(rank, row -> row < steps * stepRows, row -> row + chunks.ranks())
              .mapToObj(rows::get)
              .sorted(Comparator.comparingDouble(key))
              .toList());
    }
    long seed = SampleRandom.hash(chunks.seed(), first / stepRows);
    List<Lease> sorted = new ArrayList<>();
    IntStream.range(0, steps)
        .boxed()
        .sorted(Comparator.comparingLong(step -> SampleRandom.hash(seed, step)))
        .forEach(
            step ->
                byRank.forEach(
                    own -> sorted.addAll(own.subList(step * batchSize, (step + 1) * batchSize))));
    sorted.addAll(rows.subList(sorted.size(), rows.size()));
    return IntStream.range(0, rows.size())
        .mapToObj(
            place ->
                new Lease(
                    sorted.get(place).block(),
                    sorted.get(place).samples(),
                    List.of(first + place),
                    0))
        .toList();
  }
}
