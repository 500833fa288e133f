package io.batchbus.server.source;

import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Selection;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.MixtureSource;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;

/** Which samples a source has, as far as the planner has been told, and which of them are bad. */
public final class SourceSamples {
  /** Whether the planner's numbers are draws by weight, and not samples. */
  public final boolean isWeighted;

  /** Empty for a producer. */
  public final Optional<IndexedSource> indexed;

  public final SkippedSamples skipped = new SkippedSamples();

  /** With the mixing, what a consumer gets that has none of its own. */
  final FloatBuffer weights;

  final Frame.Mixing mixing;
  private EpochInfo epochInfo;

  SourceSamples(EpochInfo epochInfo, boolean isWeighted) {
    this.epochInfo = epochInfo;
    this.isWeighted = isWeighted;
    indexed = Optional.empty();
    weights = Selection.ALL.weights();
    mixing = Frame.Mixing.NONE;
  }

  public SourceSamples(EpochInfo epochInfo, PipelineSettings pipeline) {
    this.epochInfo = epochInfo;
    isWeighted = pipeline.sampler().isPresent();
    indexed = Optional.of(pipeline.source());
    weights = pipeline.sampler().map(WeightedSampler::weights).orElse(Selection.ALL.weights());
    mixing = pipeline.mixing();
  }

  public EpochInfo epochInfo() {
    return epochInfo;
  }

  /** Returns 0 if its samples have no numbers. */
  public int size() {
    return (int) epochInfo.samples().orElse(0);
  }

  public int unordered() {
    return indexed.map(IndexedSource::unorderedSamples).orElse(0);
  }

  /** Returns its sources, if it is a mixture. */
  public List<MixtureSource> sources() {
    return indexed.map(IndexedSource::sources).orElse(List.of());
  }

  public void grow(long size) {
    epochInfo = epochInfo.withSamples(OptionalLong.of(size));
  }
}
