package io.batchbus;

/**
 * The reader held a sequential source up for longer than the stall time-out, and lost the rest of
 * its epoch. It stays attached, and its next pass is a new epoch.
 */
public final class FellBehindException extends BatchbusException {
  private static final long serialVersionUID = 1;

  public FellBehindException(String message) {
    super(message);
  }
}
