/** Parquet files, read by row groups. */
package io.batchbus.pipeline.source.parquet;
