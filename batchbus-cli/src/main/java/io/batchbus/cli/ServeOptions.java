package io.batchbus.cli;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.pipeline.CatalogSource;
import io.batchbus.pipeline.SourceOptions;
import io.batchbus.pipeline.transform.Recipe;
import io.batchbus.pipeline.transform.Size;
import io.batchbus.pipeline.transform.StepList;
import io.batchbus.protocol.Frame.Setting;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.server.Lottery;
import io.batchbus.server.Pipeline;
import io.batchbus.server.StreamSettings;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Consumer;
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
  private static final List<ElementType> DTYPES =
      List.of(ElementType.FLOAT32, ElementType.FLOAT16, ElementType.UINT8);

  @Parameters(
      paramLabel = "SOURCE",
      description =
          "A folder of images, a manifest, tar shards or Parquet files: a path, an s3:// or http(s):// URL, or a pattern.")
  private String source = ".";

  @Option(
      names = "--name",
      paramLabel = "NAME",
      description = "What consumers call the stream. Default: the source's name.")
  private @Nullable String name;

  @Option(
      names = "--recipe",
      paramLabel = "NAME",
      description = "imagenet-train (default), imagenet-eval, cifar-train or cifar-eval.")
  private String recipe = "imagenet-train";

  /** Only for the Python client of the same release. */
  @Option(names = "--steps", hidden = true)
  private @Nullable String steps;

  @Option(
      names = "--size",
      paramLabel = "PIXELS",
      description = "The side of the images. Default: 224, or 32 for cifar.")
  private @Nullable Integer size;

  @Option(
      names = "--dtype",
      paramLabel = "TYPE",
      description = "float32 (default), float16, or uint8, which is not normalised.")
  private String dtype = "float32";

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
      description = "Draw each epoch with replacement, by this file's number for each image.")
  private @Nullable Path weights;

  @Option(
      names = "--balance-classes",
      description = "Draw each epoch with replacement, every class equally often.")
  private boolean balances;

  @Option(names = "--rescan", description = "Look for new images before each epoch.")
  private boolean rescans;

  @Mixin private final DataOptions data = new DataOptions();
  @Mixin private final StreamOptions stream = new StreamOptions();

  void check(CommandLine line) {
    Faults faults = new Faults();

    faults.range("--size", size, Size.MAX_SIDE);
    faults.range("--threads", threads, MAX_THREADS);
    faults.range("--max-skipped", maxSkipped, Integer.MAX_VALUE);
    data.check(faults);
    stream.check(faults);
    faults.choice("--recipe", recipe, Recipe.NAMES);
    faults.choice("--dtype", dtype, DTYPES.stream().map(ElementType::toString).toList());
    faults.choice("--on-error", onError, List.of("skip", "fail"));
    if (isWeighted()
        && (rescans || Objects.equals(shuffle, false) || (weights != null && balances))) {
      faults.add("--weights and --balance-classes exclude each other, --rescan and --no-shuffle");
    }
    if (rescans && stream.isLockstep()) {
      faults.add("--rescan needs --pace free");
    }
    if (steps != null && size != null) {
      faults.add("--size is for the built-in recipes. Change the recipe's own sizes");
    }
    if (name != null && !StreamDirectory.isValidName(name)) {
      faults.add(StreamDirectory.whyNotAName(name));
    }
    if (source.isEmpty()) {
      faults.add("SOURCE is empty. Name a folder, or . for this one");
    }
    faults.throwIfAny(line);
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

  private Recipe recipe() {
    if (steps != null) {
      return StepList.parse(steps);
    }
    return Recipe.named(recipe, size == null ? OptionalInt.empty() : OptionalInt.of(size));
  }

  CatalogSource open(Consumer<String> warn) {
    ElementType type =
        DTYPES.stream().filter(t -> t.toString().equals(dtype)).findAny().orElseThrow();
    SourceOptions options = data.toSourceOptions();
    options.patience = stream.stallTimeout();
    options.failsOnError = onError.equals("fail");
    options.rescans = rescans;
    CatalogSource samples = options.open(source, recipe(), type, warn);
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

  StreamSettings settings() {
    return stream.settings(shuffles(), shown());
  }

  /** Returns the settings that another stream must share to serve as this one. */
  List<Setting> required() {
    return stream.shown(shuffles(), shown()).stream()
        .filter(setting -> stream.isSeeded() || !setting.name().equals("seed"))
        .toList();
  }

  String summary(Optional<Size> images) {
    return images
            .map(size -> "%s, %s %s, ".formatted(Printable.of(recipeText()), size, dtype))
            .orElse("")
        + "seed "
        + stream.seed();
  }

  private String recipeText() {
    return Objects.requireNonNullElse(steps, recipe);
  }

  private List<Setting> shown() {
    List<Setting> own =
        List.of(
            new Setting("source", SourceOptions.shown(source)),
            new Setting("recipe", recipeText()),
            new Setting("size", recipe().size().map(Size::toString).orElse("as stored")),
            new Setting("dtype", dtype),
            new Setting("normalize", recipe().normalize().toString()),
            new Setting(
                "weights", weights != null ? real(weights) : balances ? "by class" : "none"),
            new Setting("rescan", rescans ? "yes" : "no"),
            new Setting("on-error", onError));
    return Stream.concat(own.stream(), data.shown().stream()).toList();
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
