package io.batchbus.cli.output;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Draws on the terminal behind standard output, if there is one. */
public final class Terminal {
  static final String ERASE_LINE = "\r\033[K";

  private Terminal() {}

  /** Returns a line that replaces the current one, and is cut at the terminal's edge. */
  public static String live(String line) {
    return ERASE_LINE + "\033[?7l" + line + "\033[?7h";
  }

  public static String bar(double share, int width) {
    int filled = (int) (share * width);
    return "[" + "#".repeat(filled) + "-".repeat(width - filled) + "]";
  }

  /**
   * Returns whether it can be drawn on. A job in the background must not draw over the shell's
   * prompt.
   */
  public static boolean isDrawable() {
    try {
      // System.console() would also need the input to be a terminal.
      String output = Files.readSymbolicLink(Path.of("/proc/self/fd/1")).toString();
      if (!output.matches("/dev/(pts/|tty|console).*") || "dumb".equals(System.getenv("TERM"))) {
        return false;
      }
      String stat = Files.readString(Path.of("/proc/self/stat"));
      String[] fields = stat.substring(stat.lastIndexOf(')') + 2).split(" ", -1);
      String group = fields[2];
      String terminalsGroup = fields[5];
      return terminalsGroup.equals(group) || terminalsGroup.equals("-1");
    } catch (IOException e) {
      return false;
    }
  }
}
