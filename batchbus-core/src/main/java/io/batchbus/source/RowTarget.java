package io.batchbus.source;

import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.LongConsumer;

/**
 * One recipe's row of a sample that is decoded for several.
 *
 * @param writer that recipe's, for the calling thread
 * @param spentNs is told the time that this row took apart from the decoding, perhaps in parts
 */
public record RowTarget(
    IndexedSource.RowWriter writer,
    SampleRandom random,
    List<MemorySegment> row,
    LongConsumer spentNs) {}
