/** Reads a stream. Start at {@link io.batchbus.reader.BatchReader}. */
package io.batchbus.reader;
