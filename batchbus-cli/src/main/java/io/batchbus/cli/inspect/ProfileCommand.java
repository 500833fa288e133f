package io.batchbus.cli.inspect;

import io.batchbus.cli.output.StatusLine;
import io.batchbus.cli.output.Table;
import io.batchbus.cli.serve.DataOptions;
import io.batchbus.pipeline.inspect.Profile;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.spec.Option.Group;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.pipeline.spec.OptionType;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.stream.Collectors;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code batchbus profile}: times each stage of a recipe. */
@Command(
    name = "profile",
    description =
        "Measure fetching, decoding and each step, and work out the cores that jobs need.")
public final class ProfileCommand implements Runnable {
  private static final int PHASES = 4;
  private static final int MIN_SAMPLES = 100;
  private static final double MIN_SHOWN_SHARE = 0.002;
  private static final int MAX_JOBS = 100_000;

  @Mixin private final DataOptions data = new DataOptions(Group.DATA);

  @Option(
      names = "--speed",
      paramLabel = "N",
      description = "The samples a second that one job trains on. Default: 1000.")
  private int speed = 1000;

  @Option(
      names = "--jobs",
      paramLabel = "N",
      split = ",",
      description = "The numbers of jobs to work out. Default: 1,2,4,8.")
  private List<Integer> jobs = new ArrayList<>();

  @Option(
      names = "--time",
      paramLabel = "TIME",
      description = "How long to measure, in all. Default: 16s.")
  private String typedTime = "16s";

  @Override
  public void run() {
    OptionErrors errors = new OptionErrors();
    errors.range("--speed", speed, Integer.MAX_VALUE);
    jobs.forEach(count -> errors.range("--jobs", count, MAX_JOBS));
    data.check(errors);
    Duration time = new OptionType.Time().parse("--time", typedTime);
    StatusLine line = new StatusLine();
    CatalogSource source = data.openUncached(line::warn);
    line.println(
        "%s (%s)"
            .formatted(
                DataOptions.contents(source),
                data.summary(source.recipeFields()).collect(Collectors.joining(", "))));
    Profile profile =
        Profile.of(source, data.threads(), time.dividedBy(PHASES), phase -> line.show(() -> phase));
    line.println("");
    printStages(profile);
    printRates(profile);
    if (source.cachesDecoded()) {
      System.out.println(
          "Preparing was timed from the decoded cache. A sample that is not in it must be fetched and decoded.");
    } else {
      printLimit(
          profile,
          source.fetchers() == 0,
          profile.fetched() == source.size() && source.size() < MIN_SAMPLES);
    }
    printNeeds(profile);
  }

  private static void printStages(Profile profile) {
    Table table = new Table().row("ON ONE CORE", "MS A SAMPLE", "SAMPLES/S", "SHARE");
    BiConsumer<String, Double> add =
        (stage, seconds) ->
            table.row(
                stage,
                decimal(1000 * seconds, 3),
                whole(1 / seconds),
                whole(100 * seconds / profile.secondsPerSample()) + "%");
    profile
        .stageSeconds()
        .forEach(
            (stage, seconds) -> {
              if (seconds >= MIN_SHOWN_SHARE * profile.secondsPerSample()) {
                add.accept(stage, seconds);
              }
            });
    add.accept("all", profile.secondsPerSample());
    table.print();
  }

  private void printRates(Profile profile) {
    System.out.printf(
        "%nFetching alone:  %s samples/s (%s/s; %s read, %d at once)%n",
        whole(profile.fetchRate()),
        Units.bytes((long) (profile.fetchRate() * profile.bytesPerSample())),
        Units.count(profile.fetched()),
        profile.readers());
    System.out.printf(
        "Preparing alone: %s samples/s on %s%n",
        whole(profile.preparedRate()), Units.count(data.threads(), "thread"));
  }

  private void printLimit(Profile profile, boolean isLocal, boolean isTiny) {
    if (profile.fetchRate() < profile.preparedRate() && isTiny) {
      System.out.println("The source has too few samples to time its fetching.");
      return;
    }
    if (profile.fetchRate() < profile.preparedRate()) {
      System.out.println(
          "The limit is fetching. Try more --fetchers, a cache, or fewer and larger files.");
      return;
    }
    String largest =
        Collections.max(profile.stageSeconds().entrySet(), Map.Entry.comparingByValue()).getKey();
    System.out.printf(
        "The limit is preparing, and most of all: %s.%s%n",
        largest,
        largest.equals("decode") && data.spec().recipe().kind().usesDecodedCache()
            ? " Try --cache decoded."
            : "");
    if (isLocal) {
      System.out.println(
          "Files that were read lately come from the kernel's cache, faster than from disk.");
    }
  }

  private void printNeeds(Profile profile) {
    System.out.printf(
        "%nJobs that each train on %s samples/s (--speed) need, by calculation:%n",
        Units.count(speed));
    Table table =
        new Table().row("JOBS", "CORES APART", "CORES SHARING", "READS APART", "READS SHARING");
    double cores = speed * profile.secondsPerSample();
    long bytes = (long) (speed * profile.bytesPerSample());
    for (int count : jobs.isEmpty() ? List.of(1, 2, 4, 8) : jobs) {
      table.row(
          count,
          decimal(count * cores, 1),
          decimal(cores, 1),
          Units.bytes(count * bytes) + "/s",
          Units.bytes(bytes) + "/s");
    }
    table.print();
  }

  private static String whole(double value) {
    return Units.count(Math.round(value));
  }

  private static String decimal(double value, int digits) {
    return String.format(Locale.ROOT, "%,." + digits + "f", value);
  }
}
