package io.batchbus.pipeline.source.table;

import io.batchbus.pipeline.storage.Blob;

/**
 * Rows that a file stores together: a row group of Parquet, or a record batch of Arrow.
 *
 * @param firstRow its number in the file
 * @param rows how many it has, including those that are no samples
 * @param bytes its size without compression
 */
public record RowGroup(Blob file, long firstRow, int rows, long bytes) {}
