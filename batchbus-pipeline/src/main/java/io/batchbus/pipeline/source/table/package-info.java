/** What a table means, be it Parquet or Arrow: its samples, media, labels and other fields. */
package io.batchbus.pipeline.source.table;
