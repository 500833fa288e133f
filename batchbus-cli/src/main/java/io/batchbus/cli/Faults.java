package io.batchbus.cli;

import io.batchbus.server.StreamSettings;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.ParameterException;

/** Collects what is wrong with a command's options, so that one error names it all. */
final class Faults {
  private final List<String> faults = new ArrayList<>();

  void add(String fault) {
    faults.add(fault);
  }

  void range(String option, @Nullable Number value, long most) {
    if (value != null && (value.longValue() < 1 || value.longValue() > most)) {
      add("%s must be from 1 to %s, not %s".formatted(option, Units.count(most), value));
    }
  }

  void time(String option, @Nullable Duration value) {
    if (value != null
        && (value.compareTo(StreamSettings.MIN_TIMEOUT) < 0
            || value.compareTo(StreamSettings.MAX_TIMEOUT) > 0)) {
      add("%s must be from 100ms to a year, not %s".formatted(option, Units.seconds(value)));
    }
  }

  void choice(String option, String value, List<String> all) {
    if (!all.contains(value)) {
      add("%s cannot be \"%s\". Choose from: %s".formatted(option, value, String.join(", ", all)));
    }
  }

  void throwIfAny(CommandLine line) {
    if (!faults.isEmpty()) {
      throw new ParameterException(line, String.join("; ", faults));
    }
  }
}
