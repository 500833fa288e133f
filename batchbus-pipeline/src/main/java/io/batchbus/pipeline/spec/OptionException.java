package io.batchbus.pipeline.spec;

/** An option makes no sense, whatever the data. */
public final class OptionException extends IllegalArgumentException {
  private static final long serialVersionUID = 1;

  public OptionException(String message) {
    super(message);
  }
}
