package io.batchbus.cli;

import io.batchbus.protocol.Frame;
import io.batchbus.server.StreamSettings;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options of any stream, whatever its source, and their limits. */
final class StreamOptions {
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

  /** For streams that a consumer starts: a seeded job's bytes must not depend on its last run. */
  @Option(names = "--rewind", hidden = true)
  private boolean rewinds;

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
          "In lockstep, the longest that one consumer can hold up the others. Default: 60s.")
  private Duration stallTimeout = StreamSettings.DEFAULT_STALL_TIMEOUT;

  @Option(
      names = "--memory",
      paramLabel = "SIZE",
      converter = Amounts.Size.class,
      description =
          "The most that the shared blocks may take, such as 2G. Default: half of what is free, up to 16G.")
  private @Nullable Long memory;

  private final long randomSeed = ThreadLocalRandom.current().nextInt(Integer.MAX_VALUE);

  void check(Faults faults) {
    faults.range("--epochs", epochs, Integer.MAX_VALUE);
    faults.range("--buffer", buffer, StreamSettings.MAX_BUFFER);
    faults.choice("--pace", pace, List.of("free", "lockstep"));
    if (joinWindow > 1) {
      faults.add("--join-window must be from 0 to 1, such as 0.02 or 2%, not " + joinWindow);
    }
    faults.time("--stall-timeout", stallTimeout);
    faults.time("--idle-timeout", idleTimeout);
  }

  long seed() {
    return Objects.requireNonNullElse(seed, randomSeed);
  }

  boolean isLockstep() {
    return pace.equals("lockstep");
  }

  boolean isSeeded() {
    return seed != null;
  }

  StreamSettings settings(boolean shuffled, List<Frame.Setting> ofSource) {
    return new StreamSettings(
        shuffled,
        isLockstep(),
        seed(),
        Objects.requireNonNullElse(epochs, 0),
        buffer,
        joinWindow,
        stallTimeout,
        memory == null ? OptionalLong.empty() : OptionalLong.of(memory),
        Optional.ofNullable(idleTimeout),
        rewinds,
        shown(shuffled, ofSource));
  }

  List<Frame.Setting> shown(boolean shuffled, List<Frame.Setting> ofSource) {
    List<Frame.Setting> own =
        List.of(
            new Frame.Setting("seed", String.valueOf(seed())),
            new Frame.Setting("epochs", Objects.toString(epochs, "unlimited")),
            new Frame.Setting("shuffle", shuffled ? "yes" : "no"),
            new Frame.Setting("pace", pace),
            new Frame.Setting("buffer", String.valueOf(buffer)),
            new Frame.Setting("join-window", String.valueOf(joinWindow)),
            new Frame.Setting("stall-timeout", Units.seconds(stallTimeout)));
    return Stream.concat(ofSource.stream(), own.stream()).toList();
  }
}
