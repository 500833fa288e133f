package io.batchbus.cli.sweep;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** One command of a sweep. */
final class SweepJob {
  private static final int MAX_LOG_NAME = 100;
  private static final int BY_SIGNAL = 128;

  final int number;
  final String stream;
  final String values;
  final Path log;
  Optional<String> gpu = Optional.empty();

  /** How many samples its consumers have taken. */
  double samples;

  private final List<String> command;
  private @Nullable Process process;
  private String outcome = "not started";
  private long startNs;
  private long endNs;
  private boolean hasEnded;

  SweepJob(int number, Map<String, String> point, String stream, List<String> command, Path logs) {
    this.stream = stream;
    this.number = number;
    this.command = command;
    values =
        point.entrySet().stream()
            .map(each -> each.getKey() + "=" + each.getValue())
            .collect(Collectors.joining(" "));
    String name = (number + " " + values).strip().replaceAll("[^\\w.=+-]", "_");
    log = logs.resolve(name.substring(0, Math.min(name.length(), MAX_LOG_NAME)) + ".log");
  }

  void start() {
    ProcessBuilder builder =
        new ProcessBuilder(command)
            .redirectInput(new File("/dev/null"))
            .redirectOutput(ProcessBuilder.Redirect.appendTo(log.toFile()))
            .redirectErrorStream(true);
    Map<String, String> variables = builder.environment();
    variables.put("BATCHBUS_STREAM", stream);
    variables.putIfAbsent("PYTHONUNBUFFERED", "1"); // So that its log is current.
    gpu.ifPresent(name -> variables.put("CUDA_VISIBLE_DEVICES", name));
    // scripts/launch has changed the locale for the JVM. Jobs get the user's own.
    Optional.ofNullable(variables.remove("BATCHBUS_LC_ALL"))
        .ifPresent(users -> variables.compute("LC_ALL", (_, _) -> users.isEmpty() ? null : users));
    startNs = System.nanoTime();
    endNs = startNs;
    try {
      process = builder.start();
      outcome = "running";
    } catch (IOException e) {
      outcome = "cannot start";
      hasEnded = true;
      String problem =
          e.getCause() instanceof FileNotFoundException unwritable
              ? "cannot write %s. Choose another folder with --logs"
                  .formatted(unwritable.getMessage())
              : "cannot start \"%s\": it is not on the PATH, or is no program. Check the command after --"
                  .formatted(command.getFirst());
      throw new BatchbusException(Printable.of(problem), e);
    }
  }

  boolean isRunning() {
    return process != null && !hasEnded;
  }

  boolean hasPid(long pid) {
    return process != null && process.pid() == pid;
  }

  /** Returns whether it has ended since the last call. */
  boolean poll(boolean wasInterrupted) {
    if (process == null || hasEnded) {
      return false;
    }
    endNs = System.nanoTime();
    hasEnded = !process.isAlive();
    if (hasEnded) {
      int status = process.exitValue();
      outcome =
          status == 0
              ? "ok"
              : wasInterrupted
                  ? "stopped"
                  : status > BY_SIGNAL
                      ? "exit %d (signal %d)".formatted(status, status - BY_SIGNAL)
                      : "exit " + status;
    }
    return hasEnded;
  }

  boolean succeeded() {
    return outcome.equals("ok");
  }

  String outcome() {
    return outcome;
  }

  Duration time() {
    return Duration.ofNanos(endNs - startNs);
  }

  @Override
  public String toString() {
    return Printable.of("job " + number + (values.isEmpty() ? "" : " (" + values + ")"));
  }
}
