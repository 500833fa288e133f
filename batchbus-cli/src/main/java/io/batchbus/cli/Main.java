package io.batchbus.cli;

import io.batchbus.BatchbusException;
import io.batchbus.cli.serve.LoadServer;
import io.batchbus.os.linux.ProcessLimits;
import io.batchbus.pipeline.spec.MisuseException;
import io.batchbus.pipeline.spec.OptionException;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;

/** It exits with 0, with 1 after a failure, or with 2 after a misuse. */
final class Main {
  private Main() {}

  static void main(String[] arguments) {
    ProcessLimits.load();
    try {
      OldGarbage.collectInBackground();
      if (!LoadServer.ARGUMENTS.equals(List.of(arguments))) {
        System.exit(
            CommandParser.execute(arguments.length == 0 ? new String[] {"--help"} : arguments));
      }
      LoadServer.run();
      System.exit(0);
    } catch (RuntimeException | Error e) {
      System.exit(report(e).orElseGet(() -> reportCrash(e)));
    }
  }

  /** Prints a failure that needs no stack trace, and returns the exit status for it. */
  static OptionalInt report(Throwable failure) {
    Optional<String> limit = ProcessLimits.explain(failure);
    boolean isMisuse = failure instanceof MisuseException || failure instanceof OptionException;
    if (limit.isEmpty() && !isMisuse && !(failure instanceof BatchbusException)) {
      return OptionalInt.empty();
    }
    System.err.println("error: " + limit.orElse(failure.getMessage()));
    return OptionalInt.of(isMisuse ? 2 : 1);
  }

  private static int reportCrash(Throwable failure) {
    Thread thread = Thread.currentThread();
    thread.getUncaughtExceptionHandler().uncaughtException(thread, failure);
    return 1;
  }
}
