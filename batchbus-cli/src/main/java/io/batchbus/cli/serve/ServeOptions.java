package io.batchbus.cli.serve;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.spec.Option.Group;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.text.Printable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** What {@code serve} and {@code run} take: a spec, and a name for its stream. */
public final class ServeOptions {
  @Option(
      names = "--name",
      paramLabel = "NAME",
      description = "What consumers call the stream. Default: the source's name.")
  private @Nullable String name;

  @Mixin public final DataOptions data = new DataOptions(Group.values());

  public StreamSpec check() {
    OptionErrors errors = new OptionErrors();
    if (name != null && !StreamDirectory.isValidName(name)) {
      errors.add(StreamDirectory.whyNotAName(name));
    }
    return data.check(errors);
  }

  public String name() {
    if (name != null) {
      return name;
    }
    String folder = data.name();
    if (!StreamDirectory.isValidName(folder)) {
      throw new BatchbusException(
          "the source's name, \"%s\", cannot name a stream. Add --name NAME"
              .formatted(Printable.of(folder)));
    }
    return folder;
  }
}
