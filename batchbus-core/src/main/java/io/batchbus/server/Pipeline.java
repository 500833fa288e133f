package io.batchbus.server;

import io.batchbus.source.IndexedSource;

/**
 * A source that the server prepares itself.
 *
 * @param maxSkipped how many bad samples are skipped before the stream fails
 */
public record Pipeline(IndexedSource source, int threads, long maxSkipped) {}
