package io.batchbus.reader;

import java.util.OptionalLong;

/**
 * Finds or starts the stream of a reader that has no fixed name to attach to. Programs seldom need
 * it directly: {@code BatchServer.Builder.load()} in batchbus-pipeline makes one.
 */
public interface StreamLocator {
  /**
   * Returns the name of a running stream that fits. A reader calls this when it opens, and again
   * whenever its server has died.
   *
   * @throws io.batchbus.BatchbusException if there is no such stream, and none can be started
   */
  String locate();

  /**
   * Returns the pass over the data, from 0 to under 2^48, at which the stream starts afresh if the
   * reader finds no other consumer. If it is empty, the stream goes on from where it is.
   */
  OptionalLong firstPass();

  /** Returns whether other readers can find the same stream, as the ranks of a group must. */
  boolean isShared();
}
