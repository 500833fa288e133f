/** Tar shards in the layout of WebDataset. */
package io.batchbus.pipeline.source.tar;
