package io.batchbus;

/** No stream of that name is running. */
public final class StreamNotFoundException extends BatchbusException {
  private static final long serialVersionUID = 1;

  public StreamNotFoundException(String message) {
    super(message);
  }
}
