/** Samples that are several files with one key, as WebDataset keeps them. */
package io.batchbus.pipeline.source.keyed;
