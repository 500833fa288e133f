package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;

/** A file of many samples was read, but makes no sense. Trying again cannot help. */
public final class DamagedFileException extends BatchbusException {
  private static final long serialVersionUID = 1;

  public DamagedFileException(String message, Throwable cause) {
    super(message, cause);
  }
}
