package io.batchbus.cli.serve;

import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.OptionType;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.Spec;

/** A mixin that gives a command some groups of a stream's options. It only collects their texts. */
final class OptionFlags {
  private final List<Option.Group> groups;
  private final Map<Option, OptionSpec> flags = new EnumMap<>(Option.class);

  OptionFlags(Option.Group... groups) {
    this.groups = List.of(groups);
  }

  @Spec
  void addTo(CommandSpec mixin) {
    for (Option option : Option.values()) {
      if (groups.contains(option.group)) {
        OptionSpec.Builder flag =
            OptionSpec.builder(option.flag())
                .description(option.help)
                .hidden(option.help.isEmpty())
                .negatable(option == Option.SHUFFLE);
        if (option.type instanceof OptionType.Flag) {
          flag.type(Boolean.class);
        } else {
          flag.paramLabel(option.type.label())
              .type(option == Option.PEERS ? List.class : String.class);
        }
        flags.put(option, flag.build());
        mixin.addOption(flags.get(option));
      }
    }
  }

  /** Returns those that were typed. */
  Map<Option, String> given() {
    Map<Option, String> given = new EnumMap<>(Option.class);
    flags.forEach(
        (option, flag) -> {
          Object value = flag.getValue();
          if (value instanceof List<?> several) {
            given.put(
                option, several.stream().map(Object::toString).collect(Collectors.joining(",")));
          } else if (value != null) {
            given.put(option, value.toString());
          }
        });
    return given;
  }
}
