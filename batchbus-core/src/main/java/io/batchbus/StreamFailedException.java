package io.batchbus;

/** The stream broke: its server died, froze or met an error. */
public final class StreamFailedException extends BatchbusException {
  private static final long serialVersionUID = 1;

  public StreamFailedException(String message) {
    super(message);
  }
}
