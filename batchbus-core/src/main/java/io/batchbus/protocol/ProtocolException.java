package io.batchbus.protocol;

import io.batchbus.BatchbusException;

/** The peer sent something that the protocol does not allow. */
public final class ProtocolException extends BatchbusException {
  private static final long serialVersionUID = 1;

  public ProtocolException(String message) {
    super(message);
  }
}
