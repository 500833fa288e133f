package io.batchbus;

/**
 * No stream of that name has appeared within the reader's time-out. The message lists those that
 * run.
 */
public final class StreamNotFoundException extends BatchbusException {
  private static final long serialVersionUID = 1;

  public StreamNotFoundException(String message) {
    super(message);
  }
}
