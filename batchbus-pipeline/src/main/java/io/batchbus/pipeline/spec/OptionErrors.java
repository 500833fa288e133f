package io.batchbus.pipeline.spec;

import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Collects what is wrong with some options, so that one error names it all. */
public final class OptionErrors {
  private final List<String> errors = new ArrayList<>();

  public OptionErrors() {}

  public void add(String error) {
    errors.add(error);
  }

  /** Runs a check, and records the message of any {@link OptionException}. */
  public void check(Runnable check) {
    try {
      check.run();
    } catch (OptionException e) {
      add(String.valueOf(e.getMessage()));
    }
  }

  public void range(String option, @Nullable Number value, long max) {
    if (value != null) {
      check(() -> OptionType.requireWithin(option, value.longValue(), max));
    }
  }

  public void throwIfAny() {
    if (!errors.isEmpty()) {
      throw new OptionException(String.join("; ", errors));
    }
  }
}
