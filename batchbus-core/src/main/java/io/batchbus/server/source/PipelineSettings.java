package io.batchbus.server.source;

import io.batchbus.protocol.Frame;
import io.batchbus.server.remote.RemoteScheduler;
import io.batchbus.source.IndexedSource;
import io.batchbus.spec.SpecMatcher;
import java.util.Optional;

/**
 * A source that the server prepares itself.
 *
 * @param maxSkipped how many bad samples are skipped before the stream fails
 * @param mixing for the consumers of a mixture that give none
 * @param rescans whether it looks for new samples before each epoch
 * @param remote where other machines take blocks to prepare
 */
public record PipelineSettings(
    IndexedSource source,
    int threads,
    long maxSkipped,
    Optional<WeightedSampler> sampler,
    Frame.Mixing mixing,
    boolean rescans,
    Optional<RemoteScheduler> remote,
    Optional<SpecMatcher> matcher) {
  public static final int MAX_THREADS = 1024;

  public PipelineSettings(IndexedSource source, int threads, long maxSkipped) {
    this(
        source,
        threads,
        maxSkipped,
        Optional.empty(),
        Frame.Mixing.NONE,
        false,
        Optional.empty(),
        Optional.empty());
  }
}
