package io.batchbus.server;

import io.batchbus.protocol.Frame;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * How a stream is served.
 *
 * @param epochs how many each consumer gets; 0 for no limit
 * @param memoryBytes the most that the blocks may take; half of what is free if empty
 * @param maxSkipped how many bad samples are skipped before the stream fails
 * @param idleTimeout how long the stream goes on without a consumer; for ever if empty
 * @param rewinds whether a consumer that finds nobody else starts at the first pass again
 * @param shown the options as the user knows them, for those who ask
 */
public record StreamSettings(
    boolean shuffled,
    long seed,
    int epochs,
    int threads,
    int bufferBatches,
    double joinWindow,
    Duration stallTimeout,
    OptionalLong memoryBytes,
    long maxSkipped,
    Optional<Duration> idleTimeout,
    boolean rewinds,
    List<Frame.Setting> shown) {}
