package io.batchbus.cli.serve;

import io.batchbus.cluster.Credentials;
import io.batchbus.cluster.RemoteWork;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.source.SourceOpener;
import io.batchbus.pipeline.spec.Address;
import io.batchbus.pipeline.spec.Option.Group;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.pipeline.spec.OptionType;
import io.batchbus.pipeline.spec.StreamSpec;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.util.Optional;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

@Command(
    name = "work",
    description = "Prepare blocks for a stream on another machine, until it is stopped.")
public final class WorkCommand implements Runnable {
  @Mixin private final DataOptions data = new DataOptions(Group.DATA, Group.ACCESS);

  @Option(
      names = "--for",
      required = true,
      paramLabel = "HOST:PORT",
      description = "Where the stream listens. It must have the same data and recipe.")
  private String stream = "";

  /** For a Ray actor, whose death may not be announced in any other way. */
  @Option(names = "--until-input-ends", hidden = true)
  private boolean watchesInput;

  @Override
  public void run() {
    Address address = new OptionType.Addresses(1).parse("--for", stream).getFirst();
    StreamSpec spec = data.check(new OptionErrors());
    Credentials credentials = NetworkEndpoints.credentials(spec.options());
    if (watchesInput) {
      Thread.ofPlatform().daemon().start(WorkCommand::endWithInput);
    }
    CatalogSource source =
        new SourceOpener(spec, Optional.empty(), true)
            .open(warning -> System.err.println("warning: " + warning));
    RemoteWork.work(
        address,
        credentials,
        source,
        data.rowSettings(source),
        data.threads(),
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
