package io.batchbus.pipeline;

import io.batchbus.pipeline.fetch.Tally;
import java.util.Optional;

/**
 * How stored images become pixels.
 *
 * @param maxSide the longest side of a picture in the cache
 */
record Decoding(boolean appliesOrientation, Optional<Tally> cache, int maxSide) {}
