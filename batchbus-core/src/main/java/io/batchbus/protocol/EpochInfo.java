package io.batchbus.protocol;

import java.util.OptionalLong;

/**
 * What is known of a stream's epochs before the first batch. The lengths of a sequential source are
 * what its producer expects; an epoch lasts until the source ends.
 *
 * @param sequential whether the source gives only "the next batch"
 * @param rows whether its batches may be split and joined
 * @param batches those of the producer, in an epoch
 * @param batchSize that of the producer; 0 if it is unknown
 * @param grows whether the source may gain samples
 * @param identity equal for sources whose samples have the same numbers
 */
public record EpochInfo(
    boolean sequential,
    boolean shuffled,
    boolean rows,
    OptionalLong samples,
    OptionalLong batches,
    int batchSize,
    boolean grows,
    String identity) {
  /** Returns whether each consumer requests its batches. Their samples then have no numbers. */
  public boolean takesRequests() {
    return !sequential && samples.isEmpty();
  }

  public boolean isNumbered() {
    return !sequential && samples.isPresent();
  }

  /** Returns how many of the producer's batches that many samples make. */
  public long batchesOf(long count) {
    return Math.ceilDiv(count, batchSize);
  }

  public EpochInfo withBatches(long count) {
    return new EpochInfo(
        sequential, shuffled, rows, samples, OptionalLong.of(count), batchSize, grows, identity);
  }

  public EpochInfo withSamples(OptionalLong count) {
    return new EpochInfo(sequential, shuffled, rows, count, batches, batchSize, grows, identity);
  }
}
