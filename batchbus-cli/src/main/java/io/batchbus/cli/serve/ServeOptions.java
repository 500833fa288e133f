package io.batchbus.cli.serve;

import io.batchbus.pipeline.StreamNames;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.spec.Option.Group;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.StreamDirectory;
import java.util.stream.Collectors;
import java.util.stream.Stream;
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
    checkName(errors);
    return data.check(errors);
  }

  public void checkName(OptionErrors errors) {
    if (name != null && !StreamDirectory.isValidName(name)) {
      errors.add(StreamDirectory.whyNotAName(name));
    }
  }

  public String name() {
    return name != null ? name : StreamNames.byDefault(data.source());
  }

  /** Returns the line that says what a stream serves. */
  public String announcement(String stream, CatalogSource source) {
    Stream<String> seed = Stream.of("seed " + data.spec().options().seed());
    return "serving \"%s\": %s (%s)"
        .formatted(
            stream,
            DataOptions.contents(source),
            Stream.concat(data.summary(source.recipeFields()), seed)
                .collect(Collectors.joining(", ")));
  }
}
