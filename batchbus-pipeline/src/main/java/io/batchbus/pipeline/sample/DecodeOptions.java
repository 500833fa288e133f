package io.batchbus.pipeline.sample;

/** How stored pictures become pixels. In the decoded cache, no side is longer than maxSide. */
public record DecodeOptions(boolean appliesOrientation, int maxSide) {}
