package io.batchbus.pipeline.spec;

import io.batchbus.BatchbusException;

/**
 * A recipe or a token is unusable, whatever the data. The command line exits as for a wrong option,
 * but does not point to its help.
 */
public final class MisuseException extends BatchbusException {
  private static final long serialVersionUID = 1;

  public MisuseException(BatchbusException cause) {
    super(String.valueOf(cause.getMessage()), cause);
  }
}
