package io.batchbus.os.linux;

import io.batchbus.BatchbusException;
import java.util.Set;

/** Facts about the machine and the user. */
public final class Platform {
  private Platform() {}

  /** Refuses any other platform in words, before a native call fails on it. */
  public static void requireLinux() {
    String system = System.getProperty("os.name");
    String processor = System.getProperty("os.arch");
    if (!system.equals("Linux") || !Set.of("amd64", "aarch64").contains(processor)) {
      throw new BatchbusException(
          "Batchbus runs on 64-bit Linux only, and this is %s on %s. Use Linux or WSL 2"
              .formatted(system, processor));
    }
  }

  public static int userId() {
    return (int) Libc.GETEUID.invoke();
  }

  public static int pageBytes() {
    return Libc.GETPAGESIZE.call();
  }
}
