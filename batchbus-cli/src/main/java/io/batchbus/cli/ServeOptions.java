package io.batchbus.cli;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.pipeline.ImageSource;
import io.batchbus.pipeline.folder.ClassNames;
import io.batchbus.pipeline.folder.ImageFolder;
import io.batchbus.pipeline.transform.Recipe;
import io.batchbus.pipeline.transform.Size;
import io.batchbus.pipeline.transform.StepList;
import io.batchbus.protocol.Frame.Setting;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.server.StreamSettings;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.OptionalLong;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;

/**
 * The options of {@code serve}, their limits, and what they mean to the pipeline and the server.
 */
final class ServeOptions {

  private static final int MAX_THREADS = 1024;
  private static final int MAX_BUFFER = 1024;
  private static final Duration MIN_TIMEOUT = Duration.ofMillis(100);
  private static final Duration MAX_TIMEOUT = Duration.ofDays(365);
  private static final List<ElementType> DTYPES =
      List.of(ElementType.FLOAT32, ElementType.FLOAT16, ElementType.UINT8);

  @Parameters(
      paramLabel = "SOURCE",
      description = "A folder of images, with or without class subfolders.")
  private Path source = Path.of(".");

  @Option(
      names = "--name",
      paramLabel = "NAME",
      description = "What consumers call the stream. Default: the folder's name.")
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
      names = "--seed",
      paramLabel = "N",
      description = "Fixes the order and the augmentation. Default: a random one.")
  private @Nullable Long seed;

  @Option(
      names = "--epochs",
      paramLabel = "N",
      description = "Give each consumer this many, and end when all have had them.")
  private @Nullable Integer epochs;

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
      names = "--idle-timeout",
      paramLabel = "TIME",
      converter = Amounts.Time.class,
      description = "End after this long without a consumer. Default: never.")
  private @Nullable Duration idleTimeout;

  @Option(
      names = "--pace",
      paramLabel = "PACE",
      description = "lockstep: consumers stay within --buffer of each other.")
  private String pace = "lockstep";

  @Option(
      names = "--buffer",
      paramLabel = "N",
      description = "How many batches are prepared ahead of the slowest consumer. Default: 2.")
  private int buffer = 2;

  @Option(
      names = "--join-window",
      paramLabel = "SHARE",
      converter = Amounts.Share.class,
      description =
          "A consumer that joins in this first part of an epoch is replayed its start. Default: 0.02.")
  private double joinWindow = 0.02;

  @Option(
      names = "--stall-timeout",
      paramLabel = "TIME",
      converter = Amounts.Time.class,
      description = "The longest that one consumer can hold up the others. Default: 60s.")
  private Duration stallTimeout = Duration.ofSeconds(60);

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
      names = "--classes",
      paramLabel = "PATH",
      description = "Take the labels from this folder's subfolders, or from this file's lines.")
  private @Nullable Path classes;

  @Option(
      names = "--ignore-exif",
      description = "Leave pictures as they are stored, whatever their EXIF orientation.")
  private boolean ignoreExif;

  @Option(
      names = "--memory",
      paramLabel = "SIZE",
      converter = Amounts.Size.class,
      description =
          "The most that the shared blocks may take, such as 2G. Default: half of what is free, up to 16G.")
  private @Nullable Long memory;

  private final long randomSeed = ThreadLocalRandom.current().nextInt(Integer.MAX_VALUE);

  void check(CommandLine line) {
    List<String> faults = new ArrayList<>();
    range(faults, "--size", size, Size.MAX_SIDE);
    range(faults, "--epochs", epochs, Integer.MAX_VALUE);
    range(faults, "--threads", threads, MAX_THREADS);
    range(faults, "--buffer", buffer, MAX_BUFFER);
    range(faults, "--max-skipped", maxSkipped, Integer.MAX_VALUE);
    choice(faults, "--recipe", recipe, Recipe.NAMES);
    choice(faults, "--dtype", dtype, DTYPES.stream().map(ElementType::toString).toList());
    choice(faults, "--pace", pace, List.of("lockstep"));
    choice(faults, "--on-error", onError, List.of("skip", "fail"));
    if (joinWindow > 1) {
      faults.add("--join-window must be from 0 to 1, such as 0.02 or 2%, not " + joinWindow);
    }
    time(faults, "--stall-timeout", stallTimeout);
    time(faults, "--idle-timeout", idleTimeout);
    if (steps != null && size != null) {
      faults.add("--size is for the built-in recipes. Change the recipe's own sizes");
    }
    if (name != null && !StreamDirectory.isValidName(name)) {
      faults.add(StreamDirectory.whyNotAName(name));
    }
    if (source.toString().isEmpty()) {
      faults.add("SOURCE is empty. Name a folder, or . for this one");
    }
    if (!faults.isEmpty()) {
      throw new ParameterException(line, String.join("; ", faults));
    }
  }

  private static void range(List<String> faults, String option, @Nullable Number value, long most) {
    if (value != null && (value.longValue() < 1 || value.longValue() > most)) {
      faults.add("%s must be from 1 to %s, not %s".formatted(option, Units.count(most), value));
    }
  }

  private static void time(List<String> faults, String option, @Nullable Duration value) {
    if (value != null && (value.compareTo(MIN_TIMEOUT) < 0 || value.compareTo(MAX_TIMEOUT) > 0)) {
      faults.add("%s must be from 100ms to a year, not %s".formatted(option, Units.seconds(value)));
    }
  }

  private static void choice(List<String> faults, String option, String value, List<String> all) {
    if (!all.contains(value)) {
      faults.add(
          "%s cannot be \"%s\". Choose from: %s".formatted(option, value, String.join(", ", all)));
    }
  }

  String name() {
    if (name != null) {
      return name;
    }
    String folder = Objects.toString(source.toAbsolutePath().normalize().getFileName(), "/");
    if (!StreamDirectory.isValidName(folder)) {
      throw new BatchbusException(
          "the folder's name, \"%s\", cannot name a stream. Add --name NAME"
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

  ImageFolder scan(Consumer<String> warn) {
    return ImageFolder.scan(source, Optional.ofNullable(classes).map(ClassNames::from), warn);
  }

  ImageSource open(ImageFolder folder) {
    ElementType type =
        DTYPES.stream().filter(t -> t.toString().equals(dtype)).findAny().orElseThrow();
    return new ImageSource(folder, recipe(), type, !ignoreExif);
  }

  StreamSettings settings(long samples) {
    long allowed = Objects.requireNonNullElse(maxSkipped, Math.max(100, samples / 100));
    return new StreamSettings(
        shuffles(),
        seed(),
        Objects.requireNonNullElse(epochs, 0),
        threads,
        buffer,
        joinWindow,
        stallTimeout,
        memory == null ? OptionalLong.empty() : OptionalLong.of(memory),
        onError.equals("fail") ? 0 : allowed,
        Optional.ofNullable(idleTimeout),
        // A seeded job must get the same bytes whether or not its last run's server is still there.
        idleTimeout != null && seed != null,
        shown());
  }

  /** Returns the settings that another stream must share to serve as this one. */
  List<Setting> required() {
    return shown().stream()
        .filter(setting -> seed != null || !setting.name().equals("seed"))
        .toList();
  }

  String summary(Size images) {
    return "%s, %s %s, seed %d".formatted(Printable.of(recipeText()), images, dtype, seed());
  }

  private String recipeText() {
    return Objects.requireNonNullElse(steps, recipe);
  }

  private List<Setting> shown() {
    return List.of(
        new Setting("source", real(source)),
        new Setting("recipe", recipeText()),
        new Setting("size", recipe().size().map(Size::toString).orElse("as stored")),
        new Setting("dtype", dtype),
        new Setting("seed", String.valueOf(seed())),
        new Setting("epochs", Objects.toString(epochs, "unlimited")),
        new Setting("shuffle", shuffles() ? "yes" : "no"),
        new Setting("pace", pace),
        new Setting("buffer", String.valueOf(buffer)),
        new Setting("join-window", String.valueOf(joinWindow)),
        new Setting("stall-timeout", Units.seconds(stallTimeout)),
        new Setting("on-error", onError),
        new Setting("classes", classes == null ? "its own" : real(classes)),
        new Setting("exif", ignoreExif ? "ignored" : "applied"));
  }

  private boolean shuffles() {
    return Objects.requireNonNullElse(shuffle, recipe().augments());
  }

  private long seed() {
    return Objects.requireNonNullElse(seed, randomSeed);
  }

  private static String real(Path path) {
    try {
      return path.toRealPath().toString();
    } catch (IOException e) {
      return path.toAbsolutePath().toString();
    }
  }
}
