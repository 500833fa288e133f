package io.batchbus.cli;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.CatalogSource;
import io.batchbus.pipeline.peers.Peers;
import io.batchbus.planner.JobPart;
import io.batchbus.protocol.Frame.Setting;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.server.Errands;
import io.batchbus.server.Lottery;
import io.batchbus.server.Pipeline;
import io.batchbus.server.StreamSettings;
import io.batchbus.source.Field;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/**
 * The options of {@code serve}, their limits, and what they mean to the pipeline and the server.
 */
final class ServeOptions {

  @Mixin final Material material = new Material();

  @Option(
      names = "--name",
      paramLabel = "NAME",
      description = "What consumers call the stream. Default: the source's name.")
  private @Nullable String name;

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

  @Mixin private final StreamOptions stream = new StreamOptions();

  @Mixin private final NetworkOptions network = new NetworkOptions();

  void check(CommandLine line) {
    Faults faults = new Faults();

    faults.range("--max-skipped", maxSkipped, Integer.MAX_VALUE);
    stream.check(faults);
    network.check(faults, stream.part());
    faults.choice("--on-error", onError, List.of("skip", "fail"));
    if (isWeighted()
        && (rescans || Objects.equals(shuffle, false) || (weights != null && balances))) {
      faults.add("--weights and --balance-classes exclude each other, --rescan and --no-shuffle");
    }
    if (rescans && (stream.isLockstep() || stream.part().isPresent() || network.listens())) {
      faults.add("--rescan excludes --pace lockstep, --ranks, --listen and --peers");
    }
    if (name != null && !StreamDirectory.isValidName(name)) {
      faults.add(StreamDirectory.whyNotAName(name));
    }
    material.check(faults, line);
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

  Optional<JobPart> part() {
    return stream.part();
  }

  /** Starts to listen, if that was asked for. */
  Optional<Network> connect(Consumer<String> warn) {
    return network.open(stream.part(), stream.stallTimeout(), warn);
  }

  CatalogSource open(Optional<Peers> peers, Consumer<String> warn) {
    CatalogSource samples =
        material.open(
            options -> {
              options.patience = stream.stallTimeout();
              options.failsOnError = onError.equals("fail");
              options.rescans = rescans;
              options.peers = peers;
            },
            warn);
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

  Pipeline pipeline(CatalogSource images, Optional<Errands> errands) {
    long allowed = Objects.requireNonNullElse(maxSkipped, Pipeline.usualMaxSkipped(images));
    Optional<double[]> odds =
        Optional.ofNullable(weights)
            .map(file -> Weights.read(file, images.size()))
            .or(() -> balances ? Optional.of(Weights.balancing(images)) : Optional.empty());
    return new Pipeline(
        images,
        material.threads,
        onError.equals("fail") ? 0 : allowed,
        odds.map(Lottery::new),
        rescans,
        errands);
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
    return Stream.concat(material.summary(made), Stream.of("seed " + stream.seed()))
        .collect(Collectors.joining(", "));
  }

  private List<Setting> shown() {
    List<Setting> own =
        List.of(
            new Setting(
                "weights", weights != null ? real(weights) : balances ? "by class" : "none"),
            new Setting("rescan", rescans ? "yes" : "no"),
            new Setting("on-error", onError));
    return Stream.of(material.shown(), own, network.shown()).flatMap(List::stream).toList();
  }

  private boolean shuffles() {
    return Objects.requireNonNullElse(shuffle, isWeighted() || material.recipe().augments());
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
