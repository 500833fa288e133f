package io.batchbus.server;

import io.batchbus.device.PoolMirror;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Capacity;
import io.batchbus.planner.plan.Demand;
import io.batchbus.planner.plan.Plan;
import io.batchbus.protocol.Connection;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import java.lang.foreign.MemorySegment;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.UnaryOperator;

/** A pool, and whatever fills its blocks. Only the server's thread calls it. */
sealed interface BlockSource extends Capacity, AutoCloseable
    permits PipelineBlockSource, ProducerBlockSource, ShardedBlockSource {
  /** The most bytes that are kept for replay. */
  long MAX_REPLAY_BYTES = 256 << 20;

  /** What has happened since the last {@link #poll}. */
  sealed interface Event {}

  /**
   * A block is ready, with those of the ordered samples that were good. {@code last} marks the
   * empty one that ends a sequential pass.
   */
  record Prepared(Action.Prepare order, List<Long> samples, long offset, int rows, boolean last)
      implements Event {}

  /** A sample is bad. Comes once for it, and before the block that lacks it. */
  record Skipped(long sample, String warning, String forConsumers) implements Event {}

  /** The look for new samples with that number has ended. */
  record Rescanned(long number, int size) implements Event {}

  /** The producer has ended the stream on purpose. */
  record Ended(String reason) implements Event {}

  /** The user's loader has something to tell. */
  record Printed(Frame.Output output) implements Event {}

  Plan plan();

  /**
   * Queues what a new consumer of that subset needs: the welcome, the pool, and the warnings so
   * far.
   */
  void welcome(Connection connection, Optional<BitSet> subset, UnaryOperator<Frame.Welcome> edit);

  /** Refuses a consumer that the stream cannot serve. */
  default void check(Frame.Attach request) {}

  /** What a party asks of its next pass, and what it has had of that. */
  record Wish(
      int party, Optional<BitSet> subset, Optional<BitSet> had, long leastPass, int batchSize) {}

  /** Puts a wish as the planner takes it. */
  default Demand demand(Wish wish) {
    Optional<BitSet> rest =
        wish.had()
            .map(
                had -> {
                  BitSet owed = new BitSet();
                  wish.subset()
                      .ifPresentOrElse(
                          owed::or, () -> owed.set(0, (int) epochInfo().samples().orElse(0)));
                  owed.andNot(had);
                  return owed;
                });
    return new Demand(rest.or(wish::subset), wish.leastPass());
  }

  /** The party has gone. */
  default void forget(int party) {}

  /** Returns an offer of the planner as consumers understand it. */
  default Frame.Offer spell(Frame.Offer offer) {
    return offer;
  }

  /** Returns the most bits that a consumer's subset or state may have. */
  default long maxBits() {
    return epochInfo().samples().orElse(0);
  }

  /** Returns the node whose cache holds the sample. */
  default int holder(int sample) {
    return 0;
  }

  EpochInfo epochInfo();

  default long skipped() {
    return 0;
  }

  /** Returns by how many bad samples the epochs of that subset are short. */
  default long missing(Optional<BitSet> subset) {
    return 0;
  }

  /** Returns whether its sample numbers are tickets in a weighted draw. */
  boolean isWeighted();

  default BitSet samplesOf(List<String> classes) {
    throw ProtocolException.refusal(
        "only image streams know their classes. Give the subset as sample numbers");
  }

  /** Starts a look for new samples, and returns its number. */
  default long rescan() {
    return 0;
  }

  /** Returns whether the stream fails only because a process has died. */
  default boolean isOrphaned() {
    return false;
  }

  default void foresee(List<Long> samples) {}

  default List<Frame.Counter> counters() {
    return List.of();
  }

  /** Returns how many threads or processes prepare. */
  int threads();

  long reservedBytes();

  /** Backs the whole pool with memory for good, and returns it. */
  MemorySegment fixPool();

  /** Returns where the tensors of a block that has just been prepared lie. */
  PoolMirror.Content contentOf(Prepared block);

  void submit(Action.Prepare order);

  /** Returns the outline as a consumer of that subset sees it. */
  default EpochInfo epochInfo(Optional<BitSet> subset) {
    return subset
        .map(chosen -> epochInfo().withSamples(OptionalLong.of(chosen.cardinality())))
        .orElseGet(this::epochInfo);
  }

  /** Returns the news. Throws if the stream must fail. */
  List<Event> poll(long nowNs);

  default void handle(Session session, Frame.FromProducer request) {
    throw new ProtocolException("this stream has no use for a producer");
  }

  default void lost(Session session) {}

  /** Returns whether a frozen process is keeping consumers waiting. */
  default boolean isFrozen(long nowNs) {
    return false;
  }

  @Override
  void close();
}
