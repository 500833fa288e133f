package io.batchbus.cli.output;

import java.util.function.Supplier;

/**
 * Prints lines, and on a terminal keeps one changing status line below them. Any thread may use it.
 */
public final class StatusLine {
  private boolean isLive;

  public synchronized void println(String line) {
    clear();
    System.out.println(line);
  }

  public synchronized void warn(String line) {
    clear();
    System.err.println("warning: " + line);
  }

  /** Returns whether there is a terminal to show it on. */
  public synchronized boolean show(Supplier<String> line) {
    isLive = Terminal.isDrawable();
    if (isLive) {
      System.out.print(Terminal.live(line.get()));
      System.out.flush();
    }
    return isLive;
  }

  public synchronized void clear() {
    if (isLive) {
      System.out.print(Terminal.ERASE_LINE);
      System.out.flush();
      isLive = false;
    }
  }
}
