/** Reads Parquet files with Hardwood. */
package io.batchbus.parquet;
