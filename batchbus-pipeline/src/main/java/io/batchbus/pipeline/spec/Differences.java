package io.batchbus.pipeline.spec;

import io.batchbus.protocol.Frame.Difference;
import io.batchbus.text.Printable;
import java.util.Arrays;

/** Makes a difference short enough for one line. */
final class Differences {
  private static final int MAX_LENGTH = 80;
  private static final int CONTEXT_LENGTH = 24;

  private Differences() {}

  static Difference shorten(Difference whole) {
    int at = Arrays.mismatch(whole.there().toCharArray(), whole.here().toCharArray());
    return new Difference(whole.name(), around(whole.there(), at), around(whole.here(), at));
  }

  private static String around(String value, int at) {
    if (value.length() <= MAX_LENGTH) {
      return Printable.of(value.replaceFirst("^(\\d+) x \\1$", "$1"));
    }
    int from = Math.max(0, at - CONTEXT_LENGTH);
    int to = Math.min(value.length(), at + CONTEXT_LENGTH);
    return Printable.of(
        (from > 0 ? "..." : "") + value.substring(from, to) + (to < value.length() ? "..." : ""));
  }
}
