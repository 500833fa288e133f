package io.batchbus.cli.serve;

import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.source.SourceOpener;
import io.batchbus.pipeline.spec.Mixtures;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.pipeline.spec.SpecJson;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.source.Field;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Parameters;

/** The source and the options of any command that prepares samples. */
public final class DataOptions {
  @Parameters(
      index = "0",
      paramLabel = "SOURCE",
      description =
          "A folder of images, audio or videos, a manifest, tar shards, Parquet or Arrow files: a path, an s3://, hf:// or http(s):// URL, or a pattern.")
  private String source = ".";

  @CommandLine.Option(
      names = "--mix",
      paramLabel = "SOURCE",
      description = "Mix a further source in. It may be given several times.")
  private List<String> mixed = new ArrayList<>();

  /** For the Python client of the same release. Arguments would show a signed URL to all users. */
  @CommandLine.Option(names = "--spec-from-input", hidden = true)
  private boolean readsInput;

  @Mixin private final OptionFlags flags;

  private @Nullable StreamSpec spec;

  public DataOptions(Option.Group... groups) {
    flags = new OptionFlags(groups);
  }

  /** Makes the spec, or throws for its errors and those collected so far. */
  public StreamSpec check(OptionErrors errors) {
    spec = readsInput ? SpecJson.read(System.in) : specOf(flags.given(), errors);
    errors.throwIfAny();
    return spec;
  }

  private StreamSpec specOf(Map<Option, String> given, OptionErrors errors) {
    List<String> all = Stream.concat(Stream.of(source), mixed.stream()).toList();
    return StreamSpec.of(mixed.isEmpty() ? source : Mixtures.join(all, given), given, errors);
  }

  /** Returns what was typed for the recipe; nothing if it was left out. */
  public String recipe() {
    return flags.given().getOrDefault(Option.RECIPE, "");
  }

  /** Makes the spec with that recipe in its place. Later ones get the seed of the first. */
  public StreamSpec withRecipe(String recipe) {
    Map<Option, String> given = new HashMap<>(flags.given());
    given.computeIfPresent(Option.RECIPE, (_, _) -> recipe);
    if (spec != null) {
      given.put(Option.SEED, String.valueOf(spec.options().seed()));
    }
    StreamSpec made = specOf(given, new OptionErrors());
    spec = Objects.requireNonNullElse(spec, made);
    return made;
  }

  public StreamSpec spec() {
    return Objects.requireNonNull(spec);
  }

  public int threads() {
    return spec().options().threads();
  }

  /** Returns the source as it was typed. */
  public String source() {
    return source;
  }

  /**
   * Opens it for a command that looks at the storage itself, so that no cache is used unless it is
   * asked for.
   */
  public CatalogSource openUncached(Consumer<String> warn) {
    CatalogSource samples = new SourceOpener(spec(), Optional.empty(), false).open(warn);
    if (samples.recipeFields().isEmpty()) {
      warn.accept(
          "the source has no images, so nothing is decoded. For audio or video, pass a --recipe");
    }
    return samples;
  }

  public static String contents(CatalogSource source) {
    return Units.count(source.size(), source.noun())
        + (source.classes().isEmpty()
            ? ""
            : " in " + Units.count(source.classes().size(), "class"));
  }

  /** Returns the recipe's name and what it makes. */
  public Stream<String> summary(List<Field> made) {
    Stream<String> fields =
        made.stream()
            .map(
                field ->
                    "%s %s %s"
                        .formatted(
                            field.name(),
                            field.type(),
                            field.isRagged() ? "of any size" : field.shape()));
    return Stream.concat(
        made.isEmpty() || spec().options().isGiven(Option.RECIPE_JSON)
            ? Stream.empty()
            : spec().options().text(Option.RECIPE).map(Printable::of).stream(),
        fields);
  }
}
