package io.batchbus.cli.serve;

import io.batchbus.BatchbusException;

/** A misuse of the command line whose message is all the help that it needs. */
public final class MisuseException extends RuntimeException {
  private static final long serialVersionUID = 1;

  MisuseException(BatchbusException cause) {
    super(cause.getMessage(), cause);
  }
}
