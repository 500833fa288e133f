package io.batchbus.protocol;

import io.batchbus.BatchbusException;

/** The peer sent something that the protocol does not allow. */
public final class ProtocolException extends BatchbusException {
  private static final long serialVersionUID = 1;

  private final boolean isRefusal;

  public ProtocolException(String message) {
    this(message, false);
  }

  private ProtocolException(String message, boolean isRefusal) {
    super(message);
    this.isRefusal = isRefusal;
  }

  /** A well-formed request that cannot be granted. The message is all that the user needs. */
  public static ProtocolException refusal(String message) {
    return new ProtocolException(message, true);
  }

  public boolean isRefusal() {
    return isRefusal;
  }
}
