/** Serves one stream from one thread. Start at {@link io.batchbus.server.StreamServer}. */
package io.batchbus.server;
