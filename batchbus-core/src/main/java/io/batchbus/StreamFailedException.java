package io.batchbus;

/**
 * The stream broke: its server or producer met an error, froze, or died and did not return. Batches
 * that are still open stay valid.
 */
public final class StreamFailedException extends BatchbusException {
  private static final long serialVersionUID = 1;

  public StreamFailedException(String message) {
    super(message);
  }
}
