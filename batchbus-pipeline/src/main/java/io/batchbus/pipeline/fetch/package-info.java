/** Gets a sample's stored bytes from a cache, a peer or storage, ahead of its decoding. */
package io.batchbus.pipeline.fetch;
