package io.batchbus.pipeline.sample;

import io.batchbus.pipeline.source.catalog.Catalog;
import java.util.Optional;
import java.util.function.IntFunction;

/**
 * How stored pictures become pixels.
 *
 * @param maxSide no side is longer in the decoded cache
 * @param trainingMasks lists the training data of a held-out source, if that has masks. It takes
 *     the source's place in a mixture, or 0
 */
public record DecodeOptions(
    boolean appliesOrientation, int maxSide, IntFunction<Optional<Catalog>> trainingMasks) {}
