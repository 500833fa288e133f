/** Keeps samples and listings in memory, on disk, or on other nodes. */
package io.batchbus.pipeline.cache;
