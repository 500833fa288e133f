package io.batchbus.pipeline.source.catalog;

/**
 * The part of a recording that a sample is.
 *
 * @param durationSeconds 0 for all the rest
 */
public record Segment(double offsetSeconds, double durationSeconds) {}
