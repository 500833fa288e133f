package io.batchbus.server.group;

import io.batchbus.planner.Planner;
import io.batchbus.planner.plan.Action;
import io.batchbus.protocol.Frame;
import io.batchbus.server.order.SampleOrder;
import io.batchbus.server.pool.Pool;
import io.batchbus.server.source.BlockPreparer;
import io.batchbus.server.source.EpochContent;
import io.batchbus.server.source.SourceEvent;
import io.batchbus.server.source.SourceSamples;
import io.batchbus.spec.StreamSettings;
import io.batchbus.text.Units;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;

/**
 * Carries out what the planner decides: it orders blocks, and offers the finished ones to groups.
 * It has no socket or clock, so a test can drive it directly.
 */
public final class BlockDelivery {
  public final ConsumerGroups groups;
  public final SharedPlanner shared;
  final Pool pool;
  final Runnable wake;

  private final String name;
  private final Planner planner;
  private final int recipe;
  private final SampleOrder order;
  private final BlockPreparer preparer;
  private final Consumer<String> notices;
  private final Map<Integer, SourceEvent.Prepared> contents = new HashMap<>();
  private int unprepared;
  private long preparedRows;
  private long endedRescan;
  private Optional<String> ending = Optional.empty();

  /** What a stream is made of. {@code wake} has it send what another stream's thread has queued. */
  public record Parts(
      SourceSamples samples,
      Pool pool,
      SampleOrder order,
      BlockPreparer preparer,
      Consumer<String> notices,
      Runnable wake) {}

  public BlockDelivery(String name, StreamSettings settings, Parts parts, SharedPlanner shared) {
    this.name = name;
    this.shared = shared;
    pool = parts.pool();
    order = parts.order();
    preparer = parts.preparer();
    notices = parts.notices();
    wake = parts.wake();
    planner = shared.planner;
    recipe = shared.add(this);
    groups =
        new ConsumerGroups(
            new ConsumerGroup.Context(
                name, settings, shared, recipe, parts.samples(), order, preparer));
  }

  /** The stream has ended. The others go on, and may use its blocks' numbers. */
  public void leavePlanner() {
    groups.all().forEach(group -> planner.disconnect(group.id));
    shared.remove(recipe);
  }

  /** Comes before the clients' frames of a step. */
  public void setTime(long nowNs) {
    planner.setTime(nowNs);
  }

  /** Returns whether the next step should follow at once. Throws if the stream must fail. */
  public boolean step(long nowNs) {
    preparer.poll(nowNs).forEach(this::record);
    boolean goesOn = shared.step(this);
    groups.all().forEach(group -> group.checkRanks(nowNs));
    return goesOn;
  }

  private void record(SourceEvent event) {
    switch (event) {
      case SourceEvent.Prepared content -> {
        unprepared--;
        preparedRows += content.rows();
        contents.put(content.order().block(), content);
        planner.prepared(content.order(), content.rows(), content.last());
        content.bucketKey().ifPresent(key -> planner.measured(content.order(), key));
      }
      case SourceEvent.Skipped bad -> {
        notices.accept(bad.warning());
        groups.consumers().forEach(member -> tell(member, bad));
      }
      case SourceEvent.Recovered(long sample) ->
          groups.consumers().forEach(member -> tell(member, sample, ""));
      case SourceEvent.Printed(Frame.Output output) ->
          groups.consumers().forEach(member -> member.show(output));
      case SourceEvent.Rescanned(long number, int size) -> {
        planner.grow(size);
        endedRescan = number;
        groups.all().forEach(group -> group.rescanned(number));
      }
      case SourceEvent.Ended(String reason) ->
          ending = Optional.of("stream \"%s\" %s".formatted(name, reason));
    }
  }

  /** Tells a consumer of a bad sample, if that is one of its own. */
  public void tell(GroupMember member, SourceEvent.Skipped bad) {
    tell(member, bad.sample(), bad.forConsumers());
  }

  private void tell(GroupMember member, long sample, String warning) {
    EpochContent content = member.group.content();
    if (content.mayHold(sample)) {
      member.send(new Frame.Skipped(order.sizeOf(content).skipped(), warning));
    }
  }

  void foresee(List<Long> samples) {
    preparer.foresee(samples);
  }

  void prepare(Action.Prepare block) {
    unprepared++;
    preparer.submit(block);
  }

  void carryOut(Action.ForConsumer action) {
    switch (action) {
      case Action.Offer offer ->
          groups
              .group(offer.consumer())
              .offer(offer, Objects.requireNonNull(contents.get(offer.block())));
      case Action.LeftBehind(int id, boolean frozen) ->
          notices.accept(
              "%s %s. The others go on; it loses nothing, but shares less until it catches up"
                  .formatted(groups.group(id), frozen ? "is frozen" : "held the others up"));
      case Action.FellBehind(int id) -> {
        String message =
            ("%s held stream \"%s\" up for too long, and has lost the rest of its epoch: a sequential"
                    + " source cannot give a batch twice. Start a new pass, or raise the producer's"
                    + " stall time-out")
                .formatted(groups.group(id), name);
        notices.accept(message);
        groups.group(id).cutPass(message);
      }
      case Action.Starved(int id) -> {
        String message =
            ("stream \"%s\" has no free memory: paused consumers hold all %s of it. Resume or end"
                    + " them, or serve with more --memory")
                .formatted(name, Units.bytes(pool.reservedBytes()));
        notices.accept(message);
        groups.group(id).close(new Frame.Closed(true, message));
      }
    }
  }

  public BitSet leasedBlocks() {
    return planner.leasedBlocks();
  }

  public boolean isPreparing() {
    return unprepared > 0;
  }

  /** Returns the number of the latest look for new samples that has ended. */
  public long endedRescan() {
    return endedRescan;
  }

  public long preparedRows() {
    return preparedRows;
  }

  /** Returns why the producer has ended the stream, if it has. */
  public Optional<String> ending() {
    return ending;
  }
}
