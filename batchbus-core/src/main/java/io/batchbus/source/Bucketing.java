package io.batchbus.source;

import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.ToDoubleFunction;

/**
 * How a source's rows are sorted into batches of like samples.
 *
 * @param batches how many batches' rows a consumer's next batch is chosen from
 * @param key reads a finished row. Rows are the more alike, the nearer their keys are
 */
public record Bucketing(int batches, ToDoubleFunction<List<MemorySegment>> key) {}
