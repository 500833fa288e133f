package io.batchbus.cli.sweep;

import io.batchbus.BatchbusException;
import io.batchbus.cli.output.StatusLine;
import io.batchbus.cli.serve.ServeOptions;
import io.batchbus.device.NvidiaSmi;
import io.batchbus.os.linux.ProcessUsage;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

/** {@code batchbus run}: a sweep of jobs, and the streams that they read. */
@Command(
    name = "run",
    description = "Serve a source, and run a command on it for each combination of values.",
    customSynopsis = "batchbus run SOURCE [--each NAME=A,B]... [OPTIONS] -- COMMAND...",
    footer =
        "%nExample: batchbus run ./photos --each lr=0.1,0.01 -- python train.py --lr {lr}%nThe job reads batchbus.Consumer(batch_size=64). {stream} is the stream's name.")
public final class RunCommand implements Callable<Integer> {
  private static final int DEFAULT_AT_ONCE = 8;
  private static final int MAX_CONCURRENT = 256;
  private static final int SHUTDOWN_TIMEOUT_S = 15;

  @Option(
      names = "--each",
      paramLabel = "NAME=A,B",
      description =
          "Put each value in place of {NAME}, in the command or in --recipe. Several make a grid.")
  private List<String> each = new ArrayList<>();

  @Option(
      names = "--jobs",
      paramLabel = "N",
      description = "The most that run at once. Default: 8, or one for each GPU if that is more.")
  private @Nullable Integer maxRunning;

  @Option(
      names = "--logs",
      paramLabel = "FOLDER",
      description = "Where each job's output goes. Default: a new folder in ./batchbus-logs.")
  private @Nullable Path logs;

  @Mixin private final ServeOptions options = new ServeOptions();

  @Parameters(
      index = "1..*",
      paramLabel = "COMMAND",
      description = "A program and its arguments. No shell reads them.")
  private List<String> command = new ArrayList<>();

  @Spec private @Nullable CommandSpec spec;

  @Override
  public Integer call() {
    CommandLine typed = Objects.requireNonNull(spec).commandLine();
    OptionErrors errors = new OptionErrors();
    if (command.isEmpty()) {
      errors.add("there is no command. Put it after --");
    }
    if (Stream.of("--epochs", "--idle-timeout")
        .anyMatch(typed.getParseResult()::hasMatchedOption)) {
      errors.add(
          "the stream ends with the jobs. Leave --epochs and --idle-timeout out, or put them after -- if they are the job's");
    }
    errors.range("--jobs", maxRunning, MAX_CONCURRENT);
    options.checkName(errors);
    ParameterGrid grid = new ParameterGrid(each, command, options.data.recipe(), errors);
    errors.throwIfAny();
    Map<String, String> streamOfRecipe = new HashMap<>();
    Map<String, StreamSpec> specs = new LinkedHashMap<>();
    for (String recipe : grid.points().stream().map(this::recipeAt).distinct().toList()) {
      StreamSpec stream = options.data.withRecipe(recipe);
      String name = options.name() + (specs.isEmpty() ? "" : "-" + (specs.size() + 1));
      streamOfRecipe.put(recipe, StreamDirectory.checkName(name));
      specs.put(name, stream);
    }
    StatusLine line = new StatusLine();
    try (SweepStreams streams = new SweepStreams(specs, line::warn)) {
      line.println(options.announcement(options.name(), streams.first.source()));
      Path folder = makeLogs();
      line.println("the logs are in " + Printable.of(folder));
      List<SweepJob> jobs = new ArrayList<>();
      for (Map<String, String> point : grid.points()) {
        String name = Objects.requireNonNull(streamOfRecipe.get(recipeAt(point)));
        jobs.add(new SweepJob(jobs.size() + 1, point, name, grid.commandFor(point, name), folder));
      }
      List<String> gpus = gpus();
      sweep(
          new Sweep(jobs, gpus, streams, line),
          Objects.requireNonNullElse(maxRunning, Math.max(DEFAULT_AT_ONCE, gpus.size())));
      return jobs.stream().allMatch(SweepJob::succeeded) ? 0 : 1;
    }
  }

  private String recipeAt(Map<String, String> point) {
    return ParameterGrid.fill(options.data.recipe(), point);
  }

  private static void sweep(Sweep sweep, int maxRunning) {
    CountDownLatch reported = new CountDownLatch(1);
    Runtime.getRuntime()
        .addShutdownHook(
            new Thread(
                () -> {
                  sweep.interrupt();
                  try {
                    boolean _ = reported.await(SHUTDOWN_TIMEOUT_S, TimeUnit.SECONDS);
                  } catch (InterruptedException e) {
                    Thread.currentThread().interrupt();
                  }
                }));
    try {
      sweep.run(maxRunning);
    } finally {
      sweep.report(ProcessUsage.of(ProcessHandle.current().pid()).cpuSeconds());
      reported.countDown();
    }
  }

  private Path makeLogs() {
    String now =
        LocalDateTime.now(ZoneId.systemDefault())
            .format(DateTimeFormatter.ofPattern("yyyy-MM-dd_HH-mm-ss", Locale.ROOT));
    Path folder =
        Objects.requireNonNullElse(
            logs, Path.of("batchbus-logs", now + "_" + ProcessHandle.current().pid()));
    try {
      return Files.createDirectories(folder);
    } catch (IOException e) {
      throw new BatchbusException(
          "cannot make the folder %s. Choose another with --logs".formatted(Printable.of(folder)),
          e);
    }
  }

  /** Returns those that this process may use, as CUDA_VISIBLE_DEVICES names them. */
  private static List<String> gpus() {
    String visible = System.getenv("CUDA_VISIBLE_DEVICES");
    return visible == null
        ? NvidiaSmi.query("gpu", "uuid").stream().map(List::getFirst).toList()
        : Stream.of(visible.split(",", -1))
            .map(String::strip)
            .takeWhile(name -> !name.isEmpty() && !name.startsWith("-"))
            .toList();
  }
}
