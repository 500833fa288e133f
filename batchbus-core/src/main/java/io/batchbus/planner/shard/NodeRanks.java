package io.batchbus.planner.shard;

/**
 * The ranks that one node has of a job on several.
 *
 * @param world the ranks on all nodes
 * @param localises whether each node takes the members of a global batch that its cache holds. All
 *     nodes then have as many ranks
 */
public record NodeRanks(int firstRank, int ranks, int world, boolean localises) {
  public int node() {
    return firstRank / ranks;
  }

  @Override
  public String toString() {
    return "%d-%d/%d".formatted(firstRank, firstRank + ranks - 1, world);
  }
}
