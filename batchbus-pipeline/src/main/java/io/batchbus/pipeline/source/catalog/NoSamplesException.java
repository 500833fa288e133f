package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;

/** A source does not exist, or holds nothing that could be a sample. */
public final class NoSamplesException extends BatchbusException {
  private static final long serialVersionUID = 1;

  public NoSamplesException(String message) {
    super(message);
  }
}
