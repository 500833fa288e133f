package io.batchbus.source;

import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/** Samples that can be asked for by number. */
public interface IndexedSource {
  long size();

  List<Field> fields();

  default RowSchema schema() {
    return RowSchema.NONE;
  }

  /** Returns what a row has after its fields, until its block is finished. No consumer sees it. */
  default List<Field> hiddenFields() {
    return List.of();
  }

  /** Returns whether {@link RowWriter#finish} has work to do. */
  default boolean finishesBlocks() {
    return false;
  }

  /** Returns what the user's own steps have printed since the last call. */
  default List<StepOutput> takeOutput() {
    return List.of();
  }

  /** Returns whether a row may depend on its random numbers. */
  default boolean augments() {
    return true;
  }

  /** Returns a text that is equal for sources whose samples have the same numbers. */
  default String identity() {
    return size() + " samples";
  }

  /** Returns the names of the classes, in the order of their labels. */
  default List<String> classes() {
    return List.of();
  }

  /** Returns whether each sample has a class, with or without a name. */
  default boolean hasLabels() {
    return false;
  }

  /** Returns whether a sample may have any number of classes, as a multi-hot row. */
  default boolean isMultiHot() {
    return false;
  }

  /** Returns a sample's one label, or all its classes if the source is multi-hot. */
  default int[] labels(long sample) {
    return new int[] {0};
  }

  /** Looks for new samples, numbers them after the known ones, and returns the new size. */
  default long rescan() {
    return size();
  }

  /**
   * Returns how many of its first samples are not numbered as they came, and so count as equally
   * old.
   */
  default int unorderedSamples() {
    return 0;
  }

  /** That sample is bad. If a later {@link #rescan} finds its file changed, it runs the retry. */
  default void watch(long sample, Runnable retry) {}

  /** Returns its sources, if it is a mixture. */
  default List<MixtureSource> sources() {
    return List.of();
  }

  default Optional<Bucketing> bucketing() {
    return Optional.empty();
  }

  default Optional<Pieces> pieces() {
    return Optional.empty();
  }

  /** Returns whether it is to be shuffled in windows of its pieces, and not uniformly. */
  default boolean shufflesInWindows() {
    return false;
  }

  /** Returns the node whose cache holds the sample, if the nodes' caches are disjoint. */
  default int holder(int sample) {
    return 0;
  }

  /** Returns how many samples should be on their way at once. */
  default int fetchers() {
    return 0;
  }

  /** Starts to get a sample from slow storage. It may fail with {@link BadSampleException}. */
  default CompletableFuture<StoredSample> fetch(long sample) {
    return CompletableFuture.completedFuture(StoredSample.NOTHING);
  }

  /** Returns whether its storage has asked it to wait, so that a slow sample is not stuck. */
  default boolean isThrottled() {
    return false;
  }

  /** The piece of that sample will be asked for soon. */
  default void foresee(long sample) {}

  /** Returns what it has counted so far, such as the hits of its caches. */
  default Map<String, Long> counters() {
    return Map.of();
  }

  /** Returns the share of samples that its first cache had; NaN if it has no cache. */
  default double cacheHitShare() {
    return Double.NaN;
  }

  /** Names a sample for a person, such as by its path. */
  String describe(long sample);

  /** Returns a writer for the calling thread alone. */
  RowWriter newWriter();

  /** Comes once no writer is left. */
  default void close() {}

  /** Prepares samples, and owns the scratch memory for that. */
  interface RowWriter extends AutoCloseable {
    /**
     * Fills one row.
     *
     * @param random the only source of chance
     * @param row the memory of each field, in the order of {@link #fields()}
     */
    void write(long sample, StoredSample fetched, SampleRandom random, List<MemorySegment> row)
        throws BadSampleException;

    /** Fills a row for each of several recipes over the same samples, as each would alone. */
    default void writeAll(long sample, StoredSample fetched, List<RowTarget> targets)
        throws BadSampleException {
      for (RowTarget target : targets) {
        target.writer().write(sample, fetched, target.random(), target.row());
      }
    }

    /** Decodes all of a sample, of which a row may need only a part. */
    default void verify(long sample, StoredSample fetched) throws BadSampleException {}

    /** Completes the good rows of a block, once all are written. */
    default void finish(List<List<MemorySegment>> rows) {}

    @Override
    default void close() {}
  }
}
