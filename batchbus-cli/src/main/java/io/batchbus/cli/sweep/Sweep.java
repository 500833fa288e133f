package io.batchbus.cli.sweep;

import io.batchbus.BatchbusException;
import io.batchbus.cli.output.StatusLine;
import io.batchbus.cli.output.Table;
import io.batchbus.os.linux.ChildProcesses;
import io.batchbus.protocol.Frame;
import io.batchbus.server.StreamServer;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Runs jobs on a stream, some at a time, and reports the CPU time that sharing saved. */
final class Sweep {
  private static final Duration POLL = Duration.ofMillis(100);
  private static final Duration GRACE = Duration.ofSeconds(5);

  private final List<SweepJob> jobs;
  private final List<String> gpus;
  private final SweepStreams streams;
  private final StatusLine line;
  private final Map<Integer, Optional<SweepJob>> byPid = new HashMap<>();
  private volatile boolean isInterrupted;
  private int started;

  Sweep(List<SweepJob> jobs, List<String> gpus, SweepStreams streams, StatusLine line) {
    this.jobs = jobs;
    this.gpus = gpus;
    this.streams = streams;
    this.line = line;
  }

  /** Any thread may call it. */
  void interrupt() {
    isInterrupted = true;
  }

  void run(int maxRunning) {
    ChildProcesses.keep();
    try {
      while (!isInterrupted && (started < jobs.size() || running() > 0)) {
        while (started < jobs.size() && running() < maxRunning && !isInterrupted) {
          start(jobs.get(started++));
        }
        streams.await(POLL);
        poll();
        ChildProcesses.reap(
            pid -> jobs.stream().anyMatch(job -> job.isRunning() && job.hasPid(pid)));
        streams.endAllBut(neededStreams());
        line.show(this::progress);
      }
    } finally {
      if (isInterrupted || running() > 0) {
        isInterrupted = true;
        ChildProcesses.end(GRACE);
      }
      streams
          .first
          .server()
          .awaitEnd(POLL.multipliedBy(2)); // Lets the server see the last job leave.
      poll();
      line.clear();
    }
  }

  private Set<String> neededStreams() {
    return Stream.concat(
            jobs.stream().filter(SweepJob::isRunning), jobs.stream().skip(started).limit(1))
        .map(job -> job.stream)
        .collect(Collectors.toSet());
  }

  private long running() {
    return jobs.stream().filter(SweepJob::isRunning).count();
  }

  private void start(SweepJob job) {
    job.gpu =
        gpus.stream()
            .min(
                Comparator.comparingLong(
                    gpu ->
                        jobs.stream()
                            .filter(each -> each.isRunning() && each.gpu.equals(Optional.of(gpu)))
                            .count()));
    try {
      streams.require(job.stream);
      job.start();
      line.println("started " + job + job.gpu.map(gpu -> " on GPU " + numberOf(gpu)).orElse(""));
    } catch (BatchbusException e) {
      if (started == 1) { // Nothing is lost yet, and the others would most likely fail alike.
        throw e;
      }
      line.warn(job + ": " + e.getMessage());
    }
  }

  private String numberOf(String gpu) {
    return gpu.matches("\\d+") ? gpu : String.valueOf(gpus.indexOf(gpu));
  }

  private void poll(StreamServer server) {
    server.takeNotices().forEach(line::warn);
    server
        .status()
        .consumers()
        .forEach(consumer -> byPid.computeIfAbsent(consumer.pid(), this::jobOf));
    for (Frame.ConsumerStatus gone : server.takeDepartures()) {
      byPid
          .computeIfAbsent(gone.pid(), this::jobOf)
          .ifPresent(job -> job.samples += Frame.Figure.of(gone.figures(), "samples_taken"));
    }
  }

  private void poll() {
    streams.all().forEach(this::poll);
    for (SweepJob job : jobs) {
      if (job.poll(isInterrupted) && !isInterrupted) {
        line.println(
            "%s ended: %s%s"
                .formatted(
                    job, job.outcome(), job.succeeded() ? "" : ". See " + Printable.of(job.log)));
      }
    }
  }

  /** A consumer may be a job's child, as under torchrun. */
  private Optional<SweepJob> jobOf(int pid) {
    Stream<Long> ancestors =
        Stream.iterate(
                ProcessHandle.of(pid),
                Optional::isPresent,
                each -> each.flatMap(ProcessHandle::parent))
            .map(each -> each.orElseThrow().pid());
    return Stream.concat(Stream.of((long) pid), ancestors)
        .flatMap(each -> jobs.stream().filter(job -> job.hasPid(each)))
        .findFirst();
  }

  private String progress() {
    Frame.Status status = streams.running().toList().getLast();
    return "%d running, %d of %d done; %s samples/s%s"
        .formatted(
            running(),
            started - running(),
            jobs.size(),
            Units.count(
                Math.round(
                    streams
                        .running()
                        .mapToDouble(each -> Frame.Figure.of(each.figures(), "samples_per_second"))
                        .sum())),
            status.bottleneck().startsWith("none") ? "" : "; limited by " + status.bottleneck());
  }

  /**
   * Prints a table of the jobs. The saving assumes that separate streams would have prepared every
   * sample that a job took, at this stream's CPU time per sample.
   */
  void report(double cpuSeconds) {
    double taken = jobs.stream().mapToDouble(job -> job.samples).sum();
    long prepared = streams.all().mapToLong(server -> server.status().prepared()).sum();
    double savedEach =
        taken > (double) prepared && prepared > 0
            ? cpuSeconds / (double) prepared - cpuSeconds / taken
            : 0;
    Table table = new Table().row("JOB", "VALUES", "STATUS", "TIME", "SAMPLES", "CPU SAVED", "LOG");
    jobs.forEach(
        job ->
            table.row(
                job.number,
                job.values,
                job.outcome(),
                Units.clock(job.time().toMillis() / 1e3),
                Units.count((long) job.samples),
                Units.clock(savedEach * job.samples),
                job.outcome().equals("not started") ? "" : job.log.getFileName()));
    line.println("");
    table.print();
    if (taken == 0 && jobs.stream().noneMatch(SweepJob::succeeded)) {
      return;
    }
    line.println("");
    line.println(
        taken == 0
            ? "No job read the stream. Have them use batchbus.Consumer(batch_size=64)."
            : "The jobs took %s, and the stream prepared %s in %s of CPU.%nA stream for each would have used about %s more."
                .formatted(
                    Units.count((long) taken, "sample"),
                    Units.count(prepared),
                    Units.clock(cpuSeconds),
                    Units.clock(savedEach * taken)));
  }
}
