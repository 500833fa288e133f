package io.batchbus.cli;

import io.batchbus.pipeline.SourceOptions;
import io.batchbus.protocol.Frame.Setting;
import io.batchbus.text.Units;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options of {@code serve} that say how its source is read and cached. */
final class DataOptions {
  @Option(
      names = "--classes",
      paramLabel = "PATH",
      description = "Take the labels from this folder's subfolders, or from this file's lines.")
  private @Nullable Path classes;

  @Option(
      names = "--media-column",
      paramLabel = "NAME",
      description =
          "The column, or the suffix in tar shards, with the files to decode. Default: found by its name.")
  private @Nullable String mediaColumn;

  @Option(
      names = "--label-column",
      paramLabel = "NAME",
      description = "The column with the labels. Default: found by its name.")
  private @Nullable String labelColumn;

  @Option(
      names = "--base",
      paramLabel = "PATH",
      description =
          "The folder or URL that a manifest's paths start from. Default: the manifest's.")
  private @Nullable String base;

  @Option(
      names = "--ignore-exif",
      description =
          "Leave pictures as they are stored, whatever their EXIF orientation, and videos whatever their rotation.")
  private boolean ignoreExif;

  @Option(
      names = "--fetchers",
      paramLabel = "N",
      description =
          "Reads at once. Default: 96 of remote files, 32 of shards; decoding threads read local files.")
  private @Nullable Integer fetchers;

  @Option(
      names = "--shuffle-window",
      paramLabel = "SIZE",
      converter = Amounts.Size.class,
      description =
          "How much of Parquet, or of remote or gzipped shards, is shuffled at a time. Default: 256M.")
  private long window = SourceOptions.DEFAULT_WINDOW_BYTES;

  @Option(
      names = "--cache",
      paramLabel = "KIND",
      description =
          "off, raw (the stored bytes) or decoded (pixels). Default: raw for remote sources, else off.")
  private @Nullable String cache;

  @Option(
      names = "--cache-size",
      paramLabel = "SIZE",
      converter = Amounts.Size.class,
      description = "Default: half of the free memory, or of the free disk up to 100G.")
  private @Nullable Long cacheSize;

  @Option(
      names = "--cache-in",
      paramLabel = "PLACE",
      description =
          "memory or disk. Default: disk, but memory for a decoded cache without --cache-dir.")
  private @Nullable String cacheIn;

  @Option(
      names = "--cache-dir",
      paramLabel = "PATH",
      description = "Where caches and listings are kept. Default: ~/.cache.")
  private @Nullable Path cacheDir;

  @Option(
      names = "--cache-max-side",
      paramLabel = "PIXELS",
      description = "With --cache decoded, shrink pictures whose longer side is over this.")
  private @Nullable Integer maxSide;

  void check(Faults faults) {
    faults.range("--fetchers", fetchers, SourceOptions.MAX_FETCHERS);
    faults.range("--shuffle-window", window, Long.MAX_VALUE);
    faults.range("--cache-size", cacheSize, Long.MAX_VALUE);
    faults.range("--cache-max-side", maxSide, Integer.MAX_VALUE);
    faults.choice("--cache", Objects.requireNonNullElse(cache, "off"), SourceOptions.CACHES);
    faults.choice(
        "--cache-in", Objects.requireNonNullElse(cacheIn, "disk"), List.of("memory", "disk"));
    if (maxSide != null && !Objects.equals(cache, "decoded")) {
      faults.add("--cache-max-side needs --cache decoded");
    }
  }

  SourceOptions toSourceOptions() {
    SourceOptions options = new SourceOptions();
    options.classes = Optional.ofNullable(classes);
    options.mediaColumn = Optional.ofNullable(mediaColumn);
    options.labelColumn = Optional.ofNullable(labelColumn);
    options.base = Optional.ofNullable(base);
    options.appliesOrientation = !ignoreExif;
    options.fetchers = Optional.ofNullable(fetchers);
    options.windowBytes = window;
    options.cache = Optional.ofNullable(cache);
    options.cacheBytes = Optional.ofNullable(cacheSize);
    options.cachesInMemory = Optional.ofNullable(cacheIn).map("memory"::equals);
    options.cacheFolder = Optional.ofNullable(cacheDir);
    options.maxSide = Optional.ofNullable(maxSide);
    return options;
  }

  /** Returns those that change what the stream gives. */
  List<Setting> shown() {
    return List.of(
        new Setting(
            "classes", classes == null ? "its own" : SourceOptions.shown(classes.toString())),
        new Setting("media-column", Objects.requireNonNullElse(mediaColumn, "found")),
        new Setting("label-column", Objects.requireNonNullElse(labelColumn, "found")),
        new Setting("base", base == null ? "its own" : SourceOptions.shown(base)),
        new Setting("shuffle-window", Units.bytes(window)),
        new Setting("cache-max-side", Objects.toString(maxSide, "none")),
        new Setting("exif", ignoreExif ? "ignored" : "applied"));
  }
}
