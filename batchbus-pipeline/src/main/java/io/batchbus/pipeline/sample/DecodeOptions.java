package io.batchbus.pipeline.sample;

import io.batchbus.pipeline.cache.CountingCache;
import java.util.Optional;

/**
 * How stored images become pixels.
 *
 * @param maxSide the longest side of a picture in the cache
 */
public record DecodeOptions(
    boolean appliesOrientation, Optional<CountingCache> cache, int maxSide) {}
