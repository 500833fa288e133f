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
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.server.Lottery;
import io.batchbus.server.Pipeline;
import io.batchbus.server.StreamSettings;
import io.batchbus.source.Field;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/**
 * The options of {@code serve}, their limits, and what they mean to the pipeline and the server.
 */
final class ServeOptions {

  private static final int MAX_THREADS = Pipeline.MAX_THREADS;

  @Parameters(
      paramLabel = "SOURCE",
      description =
          "A folder of images, audio or videos, a manifest, tar shards or Parquet files: a path, an s3:// or http(s):// URL, or a pattern.")
  private String source = ".";

  @Option(
      names = "--name",
      paramLabel = "NAME",
      description = "What consumers call the stream. Default: the source's name.")
  private @Nullable String name;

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
  private int threads = Math.min(MAX_THREADS, Runtime.getRuntime().availableProcessors());

  @Option(
      names = "--shuffle",
      negatable = true,
      description = "Default: training recipes shuffle, and eval recipes keep the folder's order.")
  private @Nullable Boolean shuffle;

  @Option(
      names = "--on-error",
      paramLabel = "ACTION",
      description = "skip (default) a bad file with a warning, or fail the stream.")
  private String onError = "skip";

  @Option(
      names = "--max-skipped",
      paramLabel = "N",
      description = "Fail after more bad files than this. Default: 1%% of all, and at least 100.")
  private @Nullable Long maxSkipped;

  @Option(
      names = "--weights",
      paramLabel = "FILE",
      description = "Draw each epoch with replacement, by this file's number for each sample.")
  private @Nullable Path weights;

  @Option(
      names = "--balance-classes",
      description = "Draw each epoch with replacement, every class equally often.")
  private boolean balances;

  @Option(names = "--rescan", description = "Look for new files before each epoch.")
  private boolean rescans;

  @Mixin private final DataOptions data = new DataOptions();
  @Mixin private final StreamOptions stream = new StreamOptions();

  private @Nullable CheckedRecipe checked;

  void check(CommandLine line) {
    Faults faults = new Faults();

    faults.range("--size", size, Size.MAX_SIDE);
    faults.range("--threads", threads, MAX_THREADS);
    faults.range("--max-skipped", maxSkipped, Integer.MAX_VALUE);
    data.check(faults);
    stream.check(faults);

    faults.choice(
        "--dtype",
        Objects.requireNonNullElse(dtype, "float32"),
        Elements.TYPES.stream().map(ElementType::toString).toList());
    faults.choice("--on-error", onError, List.of("skip", "fail"));
    if (isWeighted()
        && (rescans || Objects.equals(shuffle, false) || (weights != null && balances))) {
      faults.add("--weights and --balance-classes exclude each other, --rescan and --no-shuffle");
    }
    if (rescans && stream.isLockstep()) {
      faults.add("--rescan needs --pace free");
    }
    if (!isBuiltIn() && size != null) {
      faults.add("--size is for the built-in recipes. Change the recipe's own sizes");
    }
    if (name != null && !StreamDirectory.isValidName(name)) {
      faults.add(StreamDirectory.whyNotAName(name));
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

  String name() {
    if (name != null) {
      return name;
    }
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
    if (!StreamDirectory.isValidName(folder)) {
      throw new BatchbusException(
          "the source's name, \"%s\", cannot name a stream. Add --name NAME"
              .formatted(Printable.of(folder)));
    }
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

  private CheckedRecipe recipe() {
    return Objects.requireNonNull(checked);
  }

  CatalogSource open(Consumer<String> warn) {
    SourceOptions options = data.toSourceOptions();
    options.patience = stream.stallTimeout();
    options.failsOnError = onError.equals("fail");
    options.rescans = rescans;
    CatalogSource samples = options.open(source, recipe(), warn);
    if (balances && !samples.hasLabels()) {
      throw new BatchbusException(
          "--balance-classes needs labels, and the source has none. Name them with --label-column");
    }
    if (isWeighted() && samples.pieces().filter(pieces -> pieces.windows() > 1).isPresent()) {
      warn.accept(
          "a weighted draw jumps all over the shards, which is slow unless a cache holds them all");
    }
    return samples;
  }

  Pipeline pipeline(CatalogSource images) {
    long allowed = Objects.requireNonNullElse(maxSkipped, Pipeline.usualMaxSkipped(images));
    Optional<double[]> odds =
        Optional.ofNullable(weights)
            .map(file -> Weights.read(file, images.size()))
            .or(() -> balances ? Optional.of(Weights.balancing(images)) : Optional.empty());
    return new Pipeline(
        images, threads, onError.equals("fail") ? 0 : allowed, odds.map(Lottery::new), rescans);
  }

  private boolean isWeighted() {
    return weights != null || balances;
  }

  StreamSettings settings(CatalogSource samples) {
    return stream.settings(
        shuffles(), Stream.concat(shown().stream(), samples.settings().stream()).toList());
  }

  /** Returns the settings that another stream must share to serve as this one. */
  List<Setting> required() {
    return stream.shown(shuffles(), shown()).stream()
        .filter(setting -> stream.isSeeded() || !setting.name().equals("seed"))
        .toList();
  }

  String summary(List<Field> made) {
    Stream<String> fields =
        made.stream().map(field -> "%s %s %s".formatted(field.name(), field.type(), field.shape()));
    Stream<String> named =
        made.isEmpty() || recipeText != null ? Stream.empty() : Stream.of(Printable.of(recipe));
    return Stream.of(named, fields, Stream.of("seed " + stream.seed()))
        .flatMap(part -> part)
        .collect(Collectors.joining(", "));
  }

  private List<Setting> shown() {
    List<Setting> own =
        List.of(
            new Setting("source", SourceOptions.shown(source)),
            new Setting(
                "weights", weights != null ? real(weights) : balances ? "by class" : "none"),
            new Setting("rescan", rescans ? "yes" : "no"),
            new Setting("on-error", onError));
    return Stream.of(own, recipe().settings(), data.shown()).flatMap(List::stream).toList();
  }

  private boolean shuffles() {
    return Objects.requireNonNullElse(shuffle, isWeighted() || recipe().augments());
  }

  private static String real(Path path) {
    if (path.equals(Weights.INPUT)) {
      return "its input";
    }
    try {
      return path.toRealPath().toString();
    } catch (IOException e) {
      return path.toAbsolutePath().toString();
    }
  }
}
