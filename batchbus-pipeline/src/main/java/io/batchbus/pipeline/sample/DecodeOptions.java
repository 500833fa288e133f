package io.batchbus.pipeline.sample;

import io.batchbus.pipeline.source.catalog.Catalog;
import java.util.Optional;
import java.util.function.Supplier;

/**
 * How stored pictures become pixels.
 *
 * @param maxSide no side is longer in the decoded cache
 * @param trainingMasks lists the training data of a held-out source, if that has masks
 */
public record DecodeOptions(
    boolean appliesOrientation, int maxSide, Supplier<Optional<Catalog>> trainingMasks) {}
