package io.batchbus;

/** The reader held a sequential source up for too long, and lost the rest of its epoch. */
public final class FellBehindException extends BatchbusException {
  private static final long serialVersionUID = 1;

  public FellBehindException(String message) {
    super(message);
  }
}
