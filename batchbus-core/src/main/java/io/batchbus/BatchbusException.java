package io.batchbus;

/** A failure whose message names the cause and the way out. */
public class BatchbusException extends RuntimeException {
  private static final long serialVersionUID = 1;

  public BatchbusException(String message) {
    super(message);
  }

  public BatchbusException(String message, Throwable cause) {
    super(message, cause);
  }
}
