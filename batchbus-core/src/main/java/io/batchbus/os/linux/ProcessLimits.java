package io.batchbus.os.linux;

import io.batchbus.BatchbusException;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The limits that {@code ulimit} sets, and the failures that come from them. */
public final class ProcessLimits {
  private static final int MAX_CAUSES = 20;

  /** Read when the class loads, since a process that is out of descriptors can read no file. */
  private static final String LIMITS =
      String.join("\n", KernelFiles.lines(Path.of("/proc/self/limits")));

  private ProcessLimits() {}

  /** Loads the class. Call it at the start, before a limit can be reached. */
  public static void load() {}

  /** Returns a soft limit, such as that of "open files"; {@link Long#MAX_VALUE} for none. */
  public static long of(String name) {
    Matcher soft = Pattern.compile("Max " + name + " +(\\d{1,18}) ").matcher(LIMITS);
    return soft.find() ? Long.parseLong(soft.group(1)) : Long.MAX_VALUE;
  }

  /** Returns the cause and the remedy, if a limit explains that failure. */
  public static Optional<String> explain(Throwable failure) {
    Throwable cause = failure;
    for (int depth = 0; cause != null && depth < MAX_CAUSES; depth++, cause = cause.getCause()) {
      String message = String.valueOf(cause.getMessage());
      if (message.contains("Too many open files")) {
        return Optional.of(
            "too many files are open: the limit is %d. Raise ulimit -n, or lower --fetchers"
                .formatted(of("open files")));
      }
      if (message.contains("unable to create native thread")
          && of("address space") == Long.MAX_VALUE) {
        return Optional.of(
            "no more threads can be started. Raise ulimit -u or the container's limit of processes, end some of yours, or lower --threads or --fetchers");
      }
      if (message.contains("failed to map segment") && of("address space") == Long.MAX_VALUE) {
        return Optional.of(
            "the temporary folder forbids programs (noexec), and native libraries are loaded from there. Set TMPDIR to a folder that allows them");
      }
      boolean lacksMemory =
          cause instanceof OutOfMemoryError
              || message.contains("Cannot allocate memory")
              || message.contains("failed to map segment");
      if (lacksMemory && of("address space") < Long.MAX_VALUE) {
        return Optional.of(
            String.format(
                Locale.ROOT,
                "the address space is used up: the limit is %,d MiB. Raise ulimit -v, or lower --memory, --threads or --fetchers",
                of("address space") >> 20));
      }
    }
    return Optional.empty();
  }

  /** Keeps such a failure from being blamed on a file or a store. */
  public static void throwIfReached(Throwable failure) {
    Optional<String> limit = explain(failure);
    if (limit.isPresent()) {
      throw new BatchbusException(limit.get(), failure);
    }
  }
}
