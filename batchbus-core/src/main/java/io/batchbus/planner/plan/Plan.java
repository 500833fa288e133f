package io.batchbus.planner.plan;

import io.batchbus.source.Pieces;
import java.util.Optional;

/**
 * What the planner needs to know of a stream.
 *
 * @param samples for a sequential source, the batches that it is expected to have; 0 if unknown
 * @param maxBlocks the most blocks that the pool may grow to; at least {@link #MIN_BLOCKS}
 * @param minAhead the fewest blocks prepared ahead of a consumer, so that every worker has work
 * @param bufferBatches how many batches consumers may drift apart
 * @param bucketBatches how many batches' rows a batch of like samples is chosen from; 0 for no
 *     bucketing
 * @param joinWindow the share of an epoch in which a newcomer is still replayed its start
 */
public record Plan(
    long samples,
    int rowsPerBlock,
    Passes passes,
    boolean lockstep,
    long seed,
    Cutting cutting,
    int maxBlocks,
    int minAhead,
    int bufferBatches,
    double joinWindow,
    long stallTimeoutNs,
    Optional<Pieces> pieces,
    int bucketBatches) {
  /** Makes one without bucketing. */
  public Plan(
      long samples,
      int rowsPerBlock,
      Passes passes,
      boolean lockstep,
      long seed,
      Cutting cutting,
      int maxBlocks,
      int minAhead,
      int bufferBatches,
      double joinWindow,
      long stallTimeoutNs,
      Optional<Pieces> pieces) {
    this(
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
        stallTimeoutNs,
        pieces,
        0);
  }

  public Plan with(Optional<Pieces> others) {
    return with(others, bucketBatches);
  }

  public Plan with(Optional<Pieces> others, int otherBucketBatches) {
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
        stallTimeoutNs,
        others,
        otherBucketBatches);
  }

  /** How one pass over the data differs from the next. */
  public enum Passes {
    SHUFFLED,
    /** In the source's order, with other augmentations. */
    ORDERED,
    /** Not at all, as in a validation stream. */
    IDENTICAL,
    /** As several nodes have agreed. Each consumer names its pass, and the samples are tickets. */
    FIXED,
    /** As the source likes: it gives only "the next batch". */
    SEQUENTIAL,
    /** As each consumer's own sampler says: it requests its batches one by one. */
    REQUESTED
  }

  /** What a consumer may take of a block of an indexed source. */
  public enum Cutting {
    /** Any of its rows. */
    ROWS,
    /** All or nothing, since it is one collated batch. Only an epoch's last may be short. */
    WHOLE,
    /** As {@link #WHOLE}, and the short one is left out. */
    WHOLE_DROPPING_LAST
  }

  /** Half the pool may be held as batches and a quarter by one buffer: one block must remain. */
  public static final int MIN_BLOCKS = 4;

  public Plan {
    if ((samples < 1 && passes != Passes.SEQUENTIAL)
        || rowsPerBlock < 1
        || maxBlocks < MIN_BLOCKS
        || bufferBatches < 1) {
      throw new IllegalArgumentException("a stream needs samples, blocks and a buffer");
    }
    if (lockstep && (cutting != Cutting.ROWS || passes == Passes.REQUESTED)) {
      throw new IllegalArgumentException("whole and requested batches need the free pace");
    }
  }

  public boolean shuffled() {
    return passes == Passes.SHUFFLED;
  }

  public boolean hasWholeBlocks() {
    return cutting != Cutting.ROWS;
  }

  /** Returns the rows of the next whole block of a consumer that is owed that many samples. */
  public int wholeRows(long owed) {
    return (int) Math.min(rowsPerBlock, owed);
  }

  /** Returns how many of an epoch's samples are in a short batch that is dropped. */
  public long dropped(long owed) {
    return cutting == Cutting.WHOLE_DROPPING_LAST ? owed % rowsPerBlock : 0;
  }

  public long blocksPerPass() {
    return Math.ceilDiv(samples, rowsPerBlock);
  }

  /** Returns how many blocks may be leased, but not yet taken, for that batch size. */
  public int blocksAhead(int batchSize) {
    long rows = (long) batchSize * (bufferBatches + bucketBatches);
    long wanted =
        passes == Passes.REQUESTED ? rows : Math.ceilDiv(Math.min(samples, rows), rowsPerBlock);
    return (int) Math.min(Math.max(wanted, minAhead), maxBlocks / 4);
  }

  /** Returns whether the pool leaves that batch size under half of the rows to sort. */
  public boolean isShortForBuckets(int batchSize) {
    return bucketBatches > 0
        && blocksAhead(batchSize)
            < Math.min(samples, (long) batchSize * (bufferBatches + bucketBatches / 2));
  }

  /** Returns the rows that a fixed order sorts at a time. */
  public long chunkRows(int batchSize) {
    return (long) batchSize * bucketBatches;
  }

  /** Returns how many blocks may be in use as views, which last as long as their holder likes. */
  public int maxViewableBlocks() {
    return maxBlocks / 2;
  }
}
