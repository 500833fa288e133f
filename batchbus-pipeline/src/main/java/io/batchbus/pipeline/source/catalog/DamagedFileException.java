package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;

/** A shard was read but cannot be parsed. Trying again cannot help. */
public final class DamagedFileException extends BatchbusException {
  private static final long serialVersionUID = 1;

  public DamagedFileException(String message, Throwable cause) {
    super(message, cause);
  }
}
