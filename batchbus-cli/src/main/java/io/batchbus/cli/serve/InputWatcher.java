package io.batchbus.cli.serve;

import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import picocli.CommandLine.Option;

/** A mixin that lets a command end with its parent, a Ray actor or the demo, however that dies. */
final class InputWatcher {
  @Option(names = "--until-input-ends", hidden = true)
  private boolean isOn;

  void start() {
    if (isOn) {
      Thread.ofPlatform().daemon().start(InputWatcher::endWithInput);
    }
  }

  private static void endWithInput() {
    try {
      System.in.transferTo(OutputStream.nullOutputStream());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    } finally {
      Runtime.getRuntime().halt(0);
    }
  }
}
