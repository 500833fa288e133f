package io.batchbus.cli;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.spec.Faults;
import io.batchbus.pipeline.spec.Option.Group;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.text.Printable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** What {@code serve} and {@code run} take: a spec, and a name for its stream. */
final class ServeOptions {
  @Option(
      names = "--name",
      paramLabel = "NAME",
      description = "What consumers call the stream. Default: the source's name.")
  private @Nullable String name;

  @Mixin final Material material = new Material(Group.values());

  StreamSpec check() {
    Faults faults = new Faults();
    if (name != null && !StreamDirectory.isValidName(name)) {
      faults.add(StreamDirectory.whyNotAName(name));
    }
    return material.check(faults);
  }

  String name() {
    if (name != null) {
      return name;
    }
    String folder = material.name();
    if (!StreamDirectory.isValidName(folder)) {
      throw new BatchbusException(
          "the source's name, \"%s\", cannot name a stream. Add --name NAME"
              .formatted(Printable.of(folder)));
    }
    return folder;
  }
}
