package io.batchbus.cli;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.pipeline.CatalogSource;
import io.batchbus.pipeline.SourceOptions;
import io.batchbus.pipeline.geometry.Size;
import io.batchbus.pipeline.media.Elements;
import io.batchbus.pipeline.recipe.BuiltIn;
import io.batchbus.pipeline.recipe.Nearest;
import io.batchbus.pipeline.recipe.RecipeFile;
import io.batchbus.pipeline.rows.CheckedRecipe;
import io.batchbus.protocol.Frame.Setting;
import io.batchbus.server.Pipeline;
import io.batchbus.source.Field;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** The source and the recipe of any command that prepares samples. */
final class Material {
  private static final int MAX_THREADS = Pipeline.MAX_THREADS;

  @Parameters(
      index = "0",
      paramLabel = "SOURCE",
      description =
          "A folder of images, audio or videos, a manifest, tar shards or Parquet files: a path, an s3:// or http(s):// URL, or a pattern.")
  private String source = ".";

  @Option(
      names = "--recipe",
      paramLabel = "RECIPE",
      description =
          "A TOML file, or imagenet-train (default), imagenet-eval, cifar-train or cifar-eval.")
  private String recipe = "imagenet-train";

  /** Only for the Python client of the same release. */
  @Option(names = "--recipe-text", hidden = true)
  private @Nullable String recipeText;

  @Option(
      names = "--size",
      paramLabel = "PIXELS",
      description = "The side of a built-in recipe's images. Default: 224, or 32 for cifar.")
  private @Nullable Integer size;

  @Option(
      names = "--dtype",
      paramLabel = "TYPE",
      description =
          "float32, float16, or uint8, which is not normalised. Default: the recipe's, or float32.")
  private @Nullable String dtype;

  @Option(
      names = "--threads",
      paramLabel = "N",
      description = "Decoding threads. Default: one for each core.")
  int threads = Math.min(MAX_THREADS, Runtime.getRuntime().availableProcessors());

  @Mixin private final DataOptions data = new DataOptions();

  private @Nullable CheckedRecipe checked;

  /** Throws for all faults so far, and then reads the recipe. */
  void check(Faults faults, CommandLine line) {
    faults.range("--size", size, Size.MAX_SIDE);
    faults.range("--threads", threads, MAX_THREADS);
    data.check(faults);
    faults.choice(
        "--dtype",
        Objects.requireNonNullElse(dtype, "float32"),
        Elements.TYPES.stream().map(ElementType::toString).toList());
    if (!isBuiltIn() && size != null) {
      faults.add("--size is for the built-in recipes. Change the recipe's own sizes");
    }
    if (source.isEmpty()) {
      faults.add("SOURCE is empty. Name a folder, or . for this one");
    }
    faults.throwIfAny(line);
    try {
      checked = readRecipe();
    } catch (BatchbusException e) {
      throw new Main.Mistake(e);
    }
  }

  /** Returns the source's own name, without its folders and suffixes. */
  String name() {
    String first =
        source.contains("://") || !Files.isDirectory(Path.of(source))
            ? SourceOptions.shown(source).replaceFirst("/+$", "")
            : "";
    String folder =
        first.isEmpty()
            ? Objects.toString(Path.of(source).toAbsolutePath().normalize().getFileName(), "/")
            : first
                .substring(first.lastIndexOf('/') + 1)
                .replaceFirst("(?s)(?<=.)[-_]*[.{*?\\[].*", "");
    return folder;
  }

  private boolean isBuiltIn() {
    return recipeText == null && BuiltIn.NAMES.contains(recipe);
  }

  private CheckedRecipe readRecipe() {
    Optional<ElementType> type =
        Elements.TYPES.stream().filter(each -> each.toString().equals(dtype)).findAny();
    if (recipeText != null) {
      return CheckedRecipe.of(RecipeFile.parse(recipeText), Path.of(""), type);
    }
    if (isBuiltIn()) {
      return CheckedRecipe.named(
          recipe, size == null ? OptionalInt.empty() : OptionalInt.of(size), type);
    }
    if (!Files.isRegularFile(Path.of(recipe))) {
      throw new BatchbusException(
          Printable.of(
              "the recipe \"%s\" is no file, and is not built in. %s"
                  .formatted(recipe, Nearest.hint(recipe, BuiltIn.NAMES))));
    }
    return CheckedRecipe.read(Path.of(recipe), type);
  }

  CheckedRecipe recipe() {
    return Objects.requireNonNull(checked);
  }

  /** Lists the source, after the command has set the options that are its own. */
  CatalogSource open(Consumer<SourceOptions> own, Consumer<String> warn) {
    SourceOptions options = data.toSourceOptions();
    own.accept(options);
    return options.open(source, recipe(), warn);
  }

  /**
   * Opens it for a command that looks at the storage itself, so that no cache is used unless it is
   * asked for.
   */
  CatalogSource openUncached(Consumer<String> warn) {
    CatalogSource samples =
        open(options -> options.cache = options.cache.or(() -> Optional.of("off")), warn);
    if (samples.recipeFields().isEmpty()) {
      warn.accept(
          "the source has no images, so nothing is decoded. For audio or video, pass a --recipe");
    }
    return samples;
  }

  static String contents(CatalogSource source) {
    return Units.count(source.size(), source.noun())
        + (source.classes().isEmpty()
            ? ""
            : " in " + Units.count(source.classes().size(), "class"));
  }

  /** Returns the recipe's name and what it makes. */
  Stream<String> summary(List<Field> made) {
    Stream<String> fields =
        made.stream().map(field -> "%s %s %s".formatted(field.name(), field.type(), field.shape()));
    return Stream.concat(
        made.isEmpty() || recipeText != null ? Stream.empty() : Stream.of(Printable.of(recipe)),
        fields);
  }

  List<Setting> shown() {
    return Stream.of(
            List.of(new Setting("source", SourceOptions.shown(source))),
            recipe().settings(),
            data.shown())
        .flatMap(List::stream)
        .toList();
  }

  /** Returns what must be equal for two machines to make the same rows. Their paths may differ. */
  Map<String, String> terms(CatalogSource samples) {
    Map<String, String> terms = new HashMap<>();
    shown().forEach(setting -> terms.put(setting.name(), setting.value()));
    terms.keySet().removeAll(List.of("source", "base", "classes", "shuffle-window"));
    terms.put("dataset", samples.identity());
    terms.put(
        "row",
        samples.fields().stream()
            .map(field -> field.name() + " " + field.typeName() + field.shape())
            .collect(Collectors.joining(", ")));
    terms.put(
        "labelling",
        "#%016x"
            .formatted(
                LongStream.range(0, samples.size())
                    .map(samples::label)
                    .reduce(0, SampleRandom::hash)));
    return terms;
  }
}
