package io.batchbus.cli;

import io.batchbus.BatchbusException;
import io.batchbus.cuda.Gpu;
import io.batchbus.device.Accelerator;
import io.batchbus.planner.JobPart;
import io.batchbus.protocol.Frame;
import io.batchbus.server.StreamSettings;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.ThreadLocalRandom;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options of any stream, whatever its source, and their limits. */
final class StreamOptions {
  private static final long MAX_DEFAULT_GPU_BYTES = 1 << 30;
  private static final Pattern RANKS = Pattern.compile("(\\d{1,6})(?:-(\\d{1,6}))?/(\\d{1,6})");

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
      names = "--idle-timeout",
      paramLabel = "TIME",
      converter = Amounts.Time.class,
      description = "End after this long without a consumer. Default: never.")
  private @Nullable Duration idleTimeout;

  @Option(
      names = "--pace",
      paramLabel = "PACE",
      description =
          "free (default): nobody waits. lockstep: consumers stay within --buffer of each other.")
  private String pace = "free";

  @Option(
      names = "--buffer",
      paramLabel = "N",
      description = "How many batches are prepared ahead of a consumer. Default: 2.")
  private int buffer = StreamSettings.DEFAULT_BUFFER;

  @Option(
      names = "--join-window",
      paramLabel = "SHARE",
      converter = Amounts.Share.class,
      description =
          "In lockstep, a consumer that joins in this first part of an epoch is replayed its start. Default: 0.02.")
  private double joinWindow = StreamSettings.DEFAULT_JOIN_WINDOW;

  @Option(
      names = "--stall-timeout",
      paramLabel = "TIME",
      converter = Amounts.Time.class,
      description =
          "The longest that a failing store, or in lockstep one consumer, can hold the stream up. Default: 60s.")
  private Duration stallTimeout = StreamSettings.DEFAULT_STALL_TIMEOUT;

  @Option(
      names = "--memory",
      paramLabel = "SIZE",
      converter = Amounts.Size.class,
      description =
          "The most that the shared blocks may take, such as 2G. Default: half of what is free, up to 16G; on a GPU, a quarter, up to 1G.")
  private @Nullable Long memory;

  @Option(
      names = "--device",
      paramLabel = "GPU",
      description = "Upload each batch once to this GPU, such as cuda:0. Default: cpu.")
  private String device = "cpu";

  /** For streams that a consumer starts, which can upload for itself. */
  @Option(names = "--device-if-possible", hidden = true)
  private boolean deviceIsOptional;

  @Option(
      names = "--ranks",
      paramLabel = "FIRST-LAST/ALL",
      description =
          "Serve this node's ranks of a job on several nodes, such as 4-7/8. The seed is then 0 by default.")
  private @Nullable String ranks;

  @Option(
      names = "--locality",
      description =
          "With --ranks and --peers, each node takes the samples of a global batch that it caches.")
  private boolean localises;

  private final long randomSeed = ThreadLocalRandom.current().nextInt(Integer.MAX_VALUE);

  void check(Faults faults) {
    faults.range("--epochs", epochs, Integer.MAX_VALUE);
    faults.range("--buffer", buffer, StreamSettings.MAX_BUFFER);
    faults.choice("--pace", pace, List.of("free", "lockstep"));
    if (!device.matches("cpu|cuda(:[0-9]{1,4})?|GPU-[-0-9a-f]{36}")) {
      faults.add(
          "--device must be cpu, like cuda:0, or a GPU's UUID, not \"%s\""
              .formatted(Printable.of(device)));
    }
    if (joinWindow > 1) {
      faults.add("--join-window must be from 0 to 1, such as 0.02 or 2%, not " + joinWindow);
    }
    faults.time("--stall-timeout", stallTimeout);
    faults.time("--idle-timeout", idleTimeout);
    if (ranks != null && part().isEmpty()) {
      faults.add(
          "--ranks must be like 4-7/8, the last four of eight, not \"%s\""
              .formatted(Printable.of(ranks)));
    }
    if (localises && ranks == null) {
      faults.add("--locality is for a job on several nodes, and needs --ranks");
    }
  }

  Optional<JobPart> part() {
    Matcher parts = RANKS.matcher(Objects.requireNonNullElse(ranks, ""));
    if (!parts.matches()) {
      return Optional.empty();
    }
    int first = Integer.parseInt(parts.group(1));
    int last = parts.group(2) == null ? first : Integer.parseInt(parts.group(2));
    int world = Integer.parseInt(parts.group(3));
    return first <= last && last < world
        ? Optional.of(new JobPart(first, last - first + 1, world, localises))
        : Optional.empty();
  }

  long seed() {
    return Objects.requireNonNullElse(seed, ranks == null ? randomSeed : 0);
  }

  Duration stallTimeout() {
    return stallTimeout;
  }

  boolean isLockstep() {
    return pace.equals("lockstep");
  }

  boolean isSeeded() {
    return seed != null || ranks != null;
  }

  StreamSettings settings(boolean shuffled, List<Frame.Setting> ofSource) {
    Optional<Accelerator> gpu = openDevice();
    List<Frame.Setting> shown = new ArrayList<>(shown(shuffled, ofSource));
    gpu.ifPresent(found -> shown.add(new Frame.Setting("device", found.id())));
    OptionalLong bytes = memory == null ? OptionalLong.empty() : OptionalLong.of(memory);
    if (gpu.isPresent() && memory == null) {
      bytes = OptionalLong.of(Math.min(MAX_DEFAULT_GPU_BYTES, gpu.get().freeBytes() / 4));
    }
    return new StreamSettings(
        shuffled,
        isLockstep(),
        seed(),
        Objects.requireNonNullElse(epochs, 0),
        buffer,
        joinWindow,
        stallTimeout,
        bytes,
        Optional.ofNullable(idleTimeout),
        gpu,
        part(),
        shown);
  }

  private Optional<Accelerator> openDevice() {
    try {
      return device.equals("cpu") ? Optional.empty() : Optional.of(Gpu.open(device));
    } catch (BatchbusException e) {
      if (!deviceIsOptional) {
        throw e;
      }
      System.err.println("warning: each job uploads its own batches, since " + e.getMessage());
      return Optional.empty();
    }
  }

  List<Frame.Setting> shown(boolean shuffled, List<Frame.Setting> ofSource) {
    List<Frame.Setting> own =
        List.of(
            new Frame.Setting("seed", String.valueOf(seed())),
            new Frame.Setting("epochs", Objects.toString(epochs, "unlimited")),
            new Frame.Setting("shuffle", shuffled ? "yes" : "no"),
            new Frame.Setting("pace", pace),
            new Frame.Setting("ranks", part().map(JobPart::toString).orElse("all")),
            new Frame.Setting("locality", localises ? "yes" : "no"),
            new Frame.Setting("buffer", String.valueOf(buffer)),
            new Frame.Setting("join-window", String.valueOf(joinWindow)),
            new Frame.Setting("stall-timeout", Units.seconds(stallTimeout)));
    return Stream.concat(ofSource.stream(), own.stream()).toList();
  }
}
