package io.batchbus.spec;

import io.batchbus.device.GpuAccess;
import io.batchbus.planner.plan.Plan;
import io.batchbus.planner.shard.NodeRanks;
import io.batchbus.protocol.Frame;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * How a stream is served, whatever its source.
 *
 * @param epochs how many each consumer gets; 0 for no limit
 * @param memoryBytes the most that the blocks may take; half of what is free if empty
 * @param idleTimeout how long the stream goes on without a consumer; for ever if empty
 * @param gpus empty if it must use none
 * @param ranks the ranks that it serves of a job on several nodes
 * @param shown the options as the user knows them, for display only
 */
public record StreamSettings(
    boolean shuffled,
    boolean lockstep,
    long seed,
    int epochs,
    int bufferBatches,
    double joinWindow,
    Duration stallTimeout,
    OptionalLong memoryBytes,
    Optional<Duration> idleTimeout,
    Optional<GpuAccess> gpus,
    Optional<NodeRanks> ranks,
    List<Frame.Setting> shown) {
  public static final int DEFAULT_BUFFER = 2;
  public static final int MAX_BUFFER = 1024;
  public static final double DEFAULT_JOIN_WINDOW = 0.02;
  public static final Duration DEFAULT_STALL_TIMEOUT = Duration.ofSeconds(60);
  public static final Duration MIN_TIMEOUT = Duration.ofMillis(100);
  public static final Duration MAX_TIMEOUT = Duration.ofDays(365);

  /** Returns the seed of a consumer's mixup and cutmix, by its rank on this node. */
  public long mixSeed(long firstPass, int rank) {
    return new SampleRandom(seed, firstPass, rank + ranks.map(NodeRanks::firstRank).orElse(0))
        .state();
  }

  public String epochsServed(String name) {
    return "stream \"%s\" has served its %s (--epochs)"
        .formatted(name, Units.count(epochs, "epoch"));
  }

  public Plan plan(
      long samples,
      int rowsPerBlock,
      Plan.Passes passes,
      Plan.Cutting cutting,
      int maxBlocks,
      int minAhead) {
    return new Plan(
        samples,
        rowsPerBlock,
        passes,
        lockstep,
        seed,
        cutting,
        maxBlocks,
        minAhead,
        bufferBatches,
        joinWindow,
        stallTimeout.toNanos(),
        Optional.empty());
  }
}
