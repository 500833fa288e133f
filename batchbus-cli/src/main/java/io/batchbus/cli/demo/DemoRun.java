package io.batchbus.cli.demo;

import io.batchbus.BatchbusException;
import io.batchbus.cli.serve.LoadServer;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.pipeline.spec.SpecJson;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.StreamControl;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.ToLongFunction;

/** Some jobs and the servers that feed them, as real processes, measured after a warm-up. */
final class DemoRun implements AutoCloseable {
  record Result(long delivered, long decoded, Duration elapsed, Duration cpu, long poolBytes) {}

  private static final int WARM_UP_EPOCHS = 2;
  private static final Duration TIMEOUT = Duration.ofSeconds(30);

  private final Path folder;
  private final List<String> launcher;
  private final Path log;
  private final List<String> streams = new ArrayList<>();
  private final List<Process> jobs = new ArrayList<>();
  private final List<Process> processes = new ArrayList<>();

  /** Takes a private folder, with the images in its subfolder {@code images}. */
  DemoRun(Path folder, List<String> launcher) {
    this.launcher = launcher;
    this.folder = folder;
    log = folder.resolve("log");
  }

  Result measure(int jobCount, int streamCount, int epochs) throws IOException {
    for (int i = 0; i < streamCount; i++) {
      streams.add("demo-" + i);
      start("serve", folder + "/images", "--name", streams.get(i), "--until-input-ends");
    }
    for (int i = 0; i < jobCount; i++) {
      jobs.add(start("demo", "--job-of", streams.get(i % streamCount)));
    }
    answers();
    read(WARM_UP_EPOCHS);
    long decodedBefore = total(Frame.Status::prepared);
    Duration cpuBefore = cpu();
    long startNs = System.nanoTime();
    long delivered = read(epochs);
    Duration elapsed = Duration.ofNanos(System.nanoTime() - startNs);
    Duration cpu = cpu().minus(cpuBefore);
    return new Result(
        delivered,
        total(Frame.Status::prepared) - decodedBefore,
        elapsed,
        cpu,
        total(Frame.Status::poolBytes));
  }

  /** Has a server like that of {@code load} feed a job, and then write its JVM's AOT cache. */
  void train(Path cache, int epochs) throws IOException {
    Process server = start(Map.of("BATCHBUS_AOT_OUTPUT", cache.toString()), LoadServer.ARGUMENTS);
    Map<Option, String> options =
        Map.of(Option.ON_DEMAND, "true", Option.IDLE_TIMEOUT, "30", Option.THREADS, "2");
    try (OutputStream input = server.getOutputStream()) {
      input.write(SpecJson.write(StreamSpec.of(folder + "/images", options, new OptionErrors())));
    }
    String name = answerOf(server);
    jobs.add(start("demo", "--job-of", name));
    answers();
    read(epochs);
    new StreamControl(StreamDirectory.at(folder), TIMEOUT).stop(name);
    server.onExit().join();
  }

  private Process start(String... arguments) throws IOException {
    return start(Map.of(), List.of(arguments));
  }

  /** Runs a command of Batchbus as a user would, so that it has the same JVM options. */
  private Process start(Map<String, String> variables, List<String> arguments) throws IOException {
    List<String> command = new ArrayList<>(List.of("/bin/sh"));
    command.addAll(launcher);
    command.addAll(arguments);
    ProcessBuilder builder =
        new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.appendTo(log.toFile()));
    builder.environment().putAll(variables);
    builder.environment().put("BATCHBUS_DIR", folder.toString());
    builder.environment().put("BATCHBUS_CACHE_DIR", folder.toString());
    Process process = builder.start();
    processes.add(process);
    return process;
  }

  private long read(int epochs) throws IOException {
    for (Process job : jobs) {
      job.outputWriter().append(epochs + "\n").flush();
    }
    return answers();
  }

  private long answers() throws IOException {
    long samples = 0;
    for (Process job : jobs) {
      samples += Long.parseLong(answerOf(job));
    }
    return samples;
  }

  private String answerOf(Process process) throws IOException {
    String answer = process.inputReader().readLine();
    if (answer == null) {
      List<String> output = Files.readAllLines(log).stream().map(Printable::of).toList();
      throw new BatchbusException("a process failed. They said:\n" + String.join("\n", output));
    }
    return answer;
  }

  private long total(ToLongFunction<Frame.Status> figure) {
    StreamControl control = new StreamControl(StreamDirectory.at(folder), TIMEOUT);
    return streams.stream().map(name -> control.describe(name).status()).mapToLong(figure).sum();
  }

  private Duration cpu() {
    return processes.stream()
        .map(process -> process.info().totalCpuDuration().orElseThrow())
        .reduce(Duration.ZERO, Duration::plus);
  }

  @Override
  public void close() {
    processes.reversed().forEach(Process::destroy);
    try {
      for (Process process : processes) {
        if (!process.waitFor(TIMEOUT.toSeconds(), TimeUnit.SECONDS)) {
          process.destroyForcibly();
        }
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
