package io.batchbus.pipeline.source.catalog;

import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.Collection;
import java.util.stream.Collectors;

/** Counts things for a message, and names the first few. */
public final class Examples {
  private static final int SHOWN = 3;

  private Examples() {}

  public static String of(Collection<?> things, String noun) {
    return "%s (%s%s)"
        .formatted(
            Units.count(things.size(), noun),
            things.stream().limit(SHOWN).map(Printable::of).collect(Collectors.joining(", ")),
            things.size() > SHOWN ? ", ..." : "");
  }
}
