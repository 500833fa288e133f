package io.batchbus;

/** The stream ended on purpose: it was stopped, or it has served its epochs. */
public final class StreamClosedException extends BatchbusException {
  private static final long serialVersionUID = 1;

  public StreamClosedException(String message) {
    super(message);
  }
}
