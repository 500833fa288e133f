package io.batchbus.cli.serve;

import io.batchbus.cluster.Credentials;
import io.batchbus.cluster.RemoteWork;
import io.batchbus.pipeline.ListedStream;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.source.SourceOpener;
import io.batchbus.pipeline.spec.Address;
import io.batchbus.pipeline.spec.Option.Group;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.pipeline.spec.OptionType;
import io.batchbus.pipeline.spec.StreamSpec;
import java.util.Optional;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code batchbus work}: a remote worker. */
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

  @Mixin private final InputWatcher input = new InputWatcher();

  @Override
  public void run() {
    Address address = new OptionType.Addresses(1).parse("--for", stream).getFirst();
    StreamSpec spec = data.check(new OptionErrors());
    Credentials credentials = Credentials.of(spec.options());
    input.start();
    CatalogSource source =
        new SourceOpener(spec, Optional.empty(), true)
            .open(warning -> System.err.println("warning: " + warning));
    RemoteWork.work(
        address,
        credentials,
        source,
        new ListedStream(spec, source).rowSettings(),
        data.threads(),
        System.out::println);
  }
}
