package io.batchbus.text;

/** Makes users' text, such as a file name, safe to show: it cannot steer a terminal. */
public final class Printable {
  private Printable() {}

  /** Returns the text with control and direction characters spelled as escapes. */
  public static String of(Object text) {
    StringBuilder result = new StringBuilder();
    text.toString()
        .codePoints()
        .forEach(
            c -> {
              if (steers(c)) {
                result.append("\\u%04x".formatted(c));
              } else {
                result.appendCodePoint(c);
              }
            });
    return result.toString();
  }

  private static boolean steers(int c) {
    return Character.isISOControl(c)
        || (c >= 0x2028 && c <= 0x202e)
        || (c >= 0x2066 && c <= 0x2069);
  }
}
