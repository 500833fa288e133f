package io.batchbus.pipeline.rows;

import io.batchbus.pipeline.fetch.CountingCache;
import java.util.Optional;

/**
 * How stored images become pixels.
 *
 * @param maxSide the longest side of a picture in the cache
 */
public record Decoding(boolean appliesOrientation, Optional<CountingCache> cache, int maxSide) {}
