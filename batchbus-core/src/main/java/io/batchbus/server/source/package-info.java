/** Fills blocks: with the server's own threads, or through a producer. */
package io.batchbus.server.source;
