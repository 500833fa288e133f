package io.batchbus.cli.serve;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.pipeline.Devices;
import io.batchbus.pipeline.spec.Option.Group;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.pipeline.spec.OptionException;
import io.batchbus.pipeline.spec.StreamOptions;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.NameReservation;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.server.StreamServer;
import io.batchbus.server.source.ProducerSettings;
import io.batchbus.spec.StreamSettings;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/**
 * The server of a Python producer of the same release. It reads the settings to show from its
 * input, as names and values that each end in a zero byte, and prints {@code ready} or {@code
 * taken}.
 */
@Command(name = "host", hidden = true)
public final class HostCommand implements Runnable {
  private static final int MAX_WORKERS = 200;

  @Option(names = "--name")
  private String name = "";

  @Option(names = "--sequential")
  private boolean sequential;

  @Option(names = "--shuffled")
  private boolean shuffled;

  @Option(names = "--rows")
  private boolean rows;

  @Option(names = "--weighted")
  private boolean weighted;

  @Option(names = "--drop-last")
  private boolean dropsLast;

  @Option(names = "--writes-on-gpu")
  private boolean writesOnGpu;

  @Option(names = "--requested")
  private boolean requested;

  /** Whether its consumers start it again when it is gone. */
  @Option(names = "--on-demand")
  private boolean isOnDemand;

  @Option(names = "--samples")
  private long samples = -1;

  @Option(names = "--batches")
  private long batches = -1;

  @Option(names = "--batch-size")
  private int batchSize;

  @Option(names = "--workers")
  private int workers = 1;

  @Mixin private final OptionFlags flags = new OptionFlags(Group.DELIVERY);

  @Override
  public void run() {
    OptionErrors errors = new OptionErrors();
    errors.range("num_workers", workers, MAX_WORKERS);
    errors.range(
        "the number of samples", sequential || requested ? 1 : samples, Integer.MAX_VALUE - 1);
    StreamOptions options = new StreamOptions(flags.given(), errors);
    if (options.isLockstep() && !sequential && (requested || !rows)) {
      throw new OptionException("whole and requested batches need the free pace. Leave pace out");
    }
    List<Frame.Setting> shown =
        Stream.concat(readSettings().stream(), options.delivery(shuffled).stream()).toList();
    StreamSettings settings =
        options.settings(shuffled, shown, Devices.ofProducer(options, isOnDemand));
    EpochInfo epochInfo =
        new EpochInfo(
            sequential,
            shuffled,
            rows,
            known(samples),
            known(batches),
            batchSize,
            false,
            identity());
    Optional<NameReservation> reservation = StreamDirectory.ofUser().reservation(name);
    if (reservation.isEmpty()) {
      System.out.println("taken");
      return;
    }
    try (NameReservation held = reservation.get();
        StreamServer server =
            StreamServer.start(
                held,
                new ProducerSettings(epochInfo, workers, weighted, dropsLast, writesOnGpu),
                settings)) {
      Runtime.getRuntime()
          .addShutdownHook(new Thread(isOnDemand ? server::abandon : server::close));
      System.out.println("ready");
      server.awaitEnd(ChronoUnit.MILLENNIA.getDuration());
    }
  }

  private String identity() {
    return sequential
        ? "sequential"
        : requested ? "requested" : samples + " samples" + (weighted ? ", weighted" : "");
  }

  private static OptionalLong known(long count) {
    return count < 0 ? OptionalLong.empty() : OptionalLong.of(count);
  }

  private static List<Frame.Setting> readSettings() {
    try {
      String[] texts = new String(System.in.readAllBytes(), UTF_8).split("\0", -1);
      return IntStream.range(0, texts.length / 2)
          .mapToObj(i -> new Frame.Setting(texts[2 * i], texts[2 * i + 1]))
          .toList();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
