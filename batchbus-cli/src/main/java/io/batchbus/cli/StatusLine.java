package io.batchbus.cli;

import java.util.function.Supplier;

/** Lines of output, under which a terminal has one that keeps changing. Any thread may use it. */
final class StatusLine {
  private boolean isLive;

  synchronized void say(String line) {
    clear();
    System.out.println(line);
  }

  synchronized void warn(String line) {
    clear();
    System.err.println("warning: " + line);
  }

  /** Returns whether there is a terminal to show it on. */
  synchronized boolean show(Supplier<String> line) {
    isLive = Terminal.isOurs();
    if (isLive) {
      System.out.print(Terminal.live(line.get()));
      System.out.flush();
    }
    return isLive;
  }

  synchronized void clear() {
    if (isLive) {
      System.out.print(Terminal.ERASE_LINE);
      System.out.flush();
      isLive = false;
    }
  }
}
