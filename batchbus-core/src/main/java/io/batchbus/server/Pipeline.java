package io.batchbus.server;

import io.batchbus.source.IndexedSource;
import java.util.Optional;

/**
 * A source that the server prepares itself.
 *
 * @param maxSkipped how many bad samples are skipped before the stream fails
 * @param rescans whether it looks for new samples before each epoch
 * @param errands where other machines take blocks to prepare
 */
public record Pipeline(
    IndexedSource source,
    int threads,
    long maxSkipped,
    Optional<Lottery> lottery,
    boolean rescans,
    Optional<Errands> errands,
    Optional<SpecMatcher> matcher) {
  public static final int MAX_THREADS = 1024;

  public Pipeline(IndexedSource source, int threads, long maxSkipped) {
    this(source, threads, maxSkipped, Optional.empty(), false, Optional.empty(), Optional.empty());
  }
}
