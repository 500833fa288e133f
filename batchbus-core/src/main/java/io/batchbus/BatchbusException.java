package io.batchbus;

/**
 * The base of all failures that Batchbus reports. Its message is for people: it names the cause and
 * the remedy. A senseless argument is an {@link IllegalArgumentException} instead.
 */
public class BatchbusException extends RuntimeException {
  private static final long serialVersionUID = 1;

  public BatchbusException(String message) {
    super(message);
  }

  public BatchbusException(String message, Throwable cause) {
    super(message, cause);
  }
}
