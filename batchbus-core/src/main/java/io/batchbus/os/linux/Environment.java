package io.batchbus.os.linux;

import java.lang.foreign.Arena;

/** The environment that native libraries see. Java keeps a copy of its own. */
public final class Environment {
  private Environment() {}

  public static void set(String name, String value) {
    try (Arena arena = Arena.ofConfined()) {
      Libc.SETENV.call(arena.allocateFrom(name).address(), arena.allocateFrom(value).address(), 1);
    }
  }
}
