package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;

/** A text may be one label or several. A list of the classes would tell. */
public final class UnclearLabelsException extends BatchbusException {
  private static final long serialVersionUID = 1;

  UnclearLabelsException(String message) {
    super(message);
  }
}
