/** Measures a stream and its consumers. */
package io.batchbus.server.metrics;
