package io.batchbus.server.order;

import io.batchbus.planner.draw.DrawnEpoch;
import io.batchbus.planner.draw.Quotas;
import io.batchbus.planner.plan.Demand;
import io.batchbus.planner.plan.Plan;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.server.source.EpochContent;
import io.batchbus.server.source.SourceSamples;
import java.util.BitSet;
import java.util.Optional;
import java.util.OptionalLong;

/** The order of a stream on one node, where the planner hands out the source's own numbers. */
public record DirectOrder(Plan plan, SourceSamples samples) implements SampleOrder {
  private static final String REQUESTING_CLIENT = "python sampler";

  @Override
  public EpochInfo epochInfo(EpochContent content, int batchSize) {
    EpochInfo all = samples.epochInfo();
    if (content.length().isEmpty()) {
      return all;
    }
    long count = content.length().get();
    EpochInfo some = all.withSamples(OptionalLong.of(count));
    return switch (plan.cutting()) {
      case ROWS -> some;
      case WHOLE -> some.withBatches(all.batchesOf(count));
      case WHOLE_DROPPING_LAST -> some.withBatches(count / all.batchSize());
    };
  }

  @Override
  public Frame.EpochSize sizeOf(EpochContent content) {
    long length = content.length().orElse(samples.size());
    boolean replacesBad = samples.isWeighted || content.draws().isPresent();
    return new Frame.EpochSize(
        length,
        length,
        replacesBad ? 0 : samples.skipped.countIn(content.subset()),
        samples.size());
  }

  @Override
  public void check(Frame.Attach request) {
    if (samples.epochInfo().takesRequests() && !request.client().equals(REQUESTING_CLIENT)) {
      throw ProtocolException.refusal(
          "this stream gives each job the batches of that job's own sampler, so only share() reads it."
              + " To let others read it, pass pace=\"lockstep\" to share()");
    }
  }

  @Override
  public Demand demand(Request request) {
    Frame.Begin begin = request.begin();
    Optional<Quotas> draws = request.content().draws();
    Optional<BitSet> subset = request.content().subset();
    boolean resumes = begin.resumes() && !request.had().isEmpty();
    if (resumes && begin.hasMarks() != draws.isPresent()) {
      throw otherSelection();
    }
    if (draws.isPresent()) {
      // Only a mixture goes through its sources across epochs.
      BitSet carried = samples.sources().isEmpty() ? new BitSet() : request.had();
      return new Demand(
          resumes
              ? DrawnEpoch.resuming(draws.get(), request.had())
                  .orElseThrow(DirectOrder::otherSelection)
              : DrawnEpoch.after(draws.get(), carried),
          begin.leastPass());
    }
    if (!resumes) {
      return new Demand(subset, begin.leastPass());
    }
    BitSet owed = new BitSet();
    subset.ifPresentOrElse(owed::or, () -> owed.set(0, samples.size()));
    owed.andNot(request.had());
    return new Demand(Optional.of(owed), begin.leastPass());
  }

  private static ProtocolException otherSelection() {
    return ProtocolException.refusal(
        "the state is from the middle of an epoch that was drawn from another subset. Pass the same, or use a state from an epoch's end");
  }
}
