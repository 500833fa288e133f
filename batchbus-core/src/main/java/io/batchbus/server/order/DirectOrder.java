package io.batchbus.server.order;

import io.batchbus.planner.plan.Demand;
import io.batchbus.planner.plan.Plan;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.server.source.SourceSamples;
import java.util.BitSet;
import java.util.Optional;
import java.util.OptionalLong;

/** The order of a stream on one node, where the planner hands out the source's own numbers. */
public record DirectOrder(Plan plan, SourceSamples samples) implements SampleOrder {
  private static final String REQUESTING_CLIENT = "python sampler";

  @Override
  public EpochInfo epochInfo(Optional<BitSet> subset) {
    EpochInfo all = samples.epochInfo();
    if (subset.isEmpty()) {
      return all;
    }
    long count = subset.get().cardinality();
    EpochInfo some = all.withSamples(OptionalLong.of(count));
    return switch (plan.cutting()) {
      case ROWS -> some;
      case WHOLE -> some.withBatches(all.batchesOf(count));
      case WHOLE_DROPPING_LAST -> some.withBatches(count / all.batchSize());
    };
  }

  @Override
  public long missing(Optional<BitSet> subset) {
    return samples.isWeighted ? 0 : samples.skipped.countIn(subset);
  }

  @Override
  public long maxBits() {
    return samples.epochInfo().samples().orElse(0);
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
    if (request.had().isEmpty()) {
      return new Demand(request.subset(), request.leastPass());
    }
    BitSet owed = new BitSet();
    request.subset().ifPresentOrElse(owed::or, () -> owed.set(0, (int) maxBits()));
    owed.andNot(request.had().get());
    return new Demand(Optional.of(owed), request.leastPass());
  }
}
