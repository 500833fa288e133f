package io.batchbus.pipeline.image.decode;

import io.batchbus.pipeline.cache.SeekIndexes;

/** Where one sample's seek index is kept. */
public record SeekIndex(SeekIndexes all, int sample) {}
