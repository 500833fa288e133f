package io.batchbus.cli.output;

import java.util.function.Supplier;

/** Lines of output, under which a terminal has one that keeps changing. Any thread may use it. */
public final class StatusLine {
  private boolean isLive;

  public synchronized void say(String line) {
    clear();
    System.out.println(line);
  }

  public synchronized void warn(String line) {
    clear();
    System.err.println("warning: " + line);
  }

  /** Returns whether there is a terminal to show it on. */
  public synchronized boolean show(Supplier<String> line) {
    isLive = Terminal.isOurs();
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
