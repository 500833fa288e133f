package io.batchbus.cli.monitor;

import io.batchbus.protocol.StreamControl;
import io.batchbus.protocol.StreamDirectory;
import java.time.Duration;
import picocli.CommandLine.Command;
import picocli.CommandLine.Parameters;

/** {@code batchbus stop}: ends a stream through its socket. */
@Command(name = "stop", description = "Stop a stream. Its consumers get an error that says so.")
public final class StopCommand implements Runnable {
  private static final Duration TIMEOUT = Duration.ofSeconds(10);

  @Parameters(paramLabel = "NAME", description = "The stream's name.")
  private String name = "";

  @Override
  public void run() {
    int pid = new StreamControl(StreamDirectory.ofUser(), TIMEOUT).stop(name);
    System.out.printf("stopped \"%s\" (pid %d)%n", name, pid);
  }
}
