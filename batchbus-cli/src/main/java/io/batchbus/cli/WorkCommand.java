package io.batchbus.cli;

import io.batchbus.cluster.Access;
import io.batchbus.cluster.Address;
import io.batchbus.cluster.RemoteWork;
import io.batchbus.pipeline.CatalogSource;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

@Command(
    name = "work",
    description = "Prepare blocks for a stream on another machine, until it is stopped.")
final class WorkCommand implements Runnable {
  @Mixin private final Material material = new Material();

  @Option(
      names = "--for",
      required = true,
      paramLabel = "HOST:PORT",
      converter = AccessOptions.Typed.class,
      description = "Where the stream listens. It must have the same data and recipe.")
  private @Nullable Address stream;

  @Mixin private final AccessOptions access = new AccessOptions();

  /** For a Ray actor, whose death may not be announced in any other way. */
  @Option(names = "--until-input-ends", hidden = true)
  private boolean watchesInput;

  @Spec private @Nullable CommandSpec spec;

  @Override
  public void run() {
    material.check(new Faults(), Objects.requireNonNull(spec).commandLine());
    Access secret = access.read();
    if (watchesInput) {
      Thread.ofPlatform().daemon().start(WorkCommand::endWithInput);
    }
    CatalogSource source =
        material.open(_ -> {}, warning -> System.err.println("warning: " + warning));
    RemoteWork.work(
        Objects.requireNonNull(stream),
        secret,
        source,
        material.terms(source),
        material.threads,
        System.out::println);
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
