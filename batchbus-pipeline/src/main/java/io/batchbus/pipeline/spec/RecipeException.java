package io.batchbus.pipeline.spec;

import io.batchbus.BatchbusException;

/** A recipe cannot be read, or makes no sense, whatever the data. */
public final class RecipeException extends BatchbusException {
  private static final long serialVersionUID = 1;

  RecipeException(BatchbusException cause) {
    super(String.valueOf(cause.getMessage()), cause);
  }
}
