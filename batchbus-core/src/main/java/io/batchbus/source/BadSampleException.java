package io.batchbus.source;

/** One sample cannot be prepared. The message says why; the server adds which. */
public final class BadSampleException extends Exception {
  private static final long serialVersionUID = 1;

  public BadSampleException(String reason) {
    super(reason);
  }

  public BadSampleException(String reason, Throwable cause) {
    super(reason, cause);
  }
}
