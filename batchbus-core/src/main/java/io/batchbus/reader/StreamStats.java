package io.batchbus.reader;

import io.batchbus.protocol.Frame;
import io.batchbus.protocol.StreamControl;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.OptionalDouble;
import java.util.OptionalLong;

/**
 * A stream's figures at one moment, as {@code batchbus ls --json} shows them. It is immutable.
 * Rates are over the last three seconds. A figure that is not known, or not yet, is empty.
 *
 * @param name the stream's name
 * @param pid its server's process
 * @param samples how many the source has
 * @param prepared the samples that were prepared since the start
 * @param skipped the samples that were found bad
 * @param samplesPerSecond the rate of preparing
 * @param memoryBytes the size of the pool of batches
 * @param privateBytes the other memory of the server's process, and of a producer's processes
 * @param cpuSeconds the CPU time of those processes since they started
 * @param cpuCores how many cores they keep busy
 * @param cacheHitShare the share of reads that the cache has answered, from 0 to 1
 * @param counters totals since the start, such as requests, bytes and cache hits
 * @param settings the settings that {@code batchbus serve} compares, as text for people
 * @param bottleneck what limits the jobs: one word, a colon, and a sentence
 * @param consumers those that are attached
 */
public record StreamStats(
    String name,
    long pid,
    OptionalLong samples,
    long prepared,
    long skipped,
    OptionalDouble samplesPerSecond,
    long memoryBytes,
    OptionalLong privateBytes,
    OptionalDouble cpuSeconds,
    OptionalDouble cpuCores,
    OptionalDouble cacheHitShare,
    Map<String, Long> counters,
    Map<String, String> settings,
    String bottleneck,
    List<ConsumerStats> consumers) {
  /**
   * The figures of one consumer.
   *
   * @param pid its process
   * @param client the kind of client, such as {@code java} or {@code python}
   * @param batchSize the rows in its batches
   * @param state {@code reading}, {@code waiting} for an epoch's first batch, or {@code idle}
   * @param epochsCompleted how many epochs it has read to the end
   * @param samplesThisEpoch its samples in the current epoch; for a rank, those of its whole group
   * @param epochProgress the same as a share of the epoch, from 0 to 1
   * @param samplesTaken its samples in all epochs
   * @param samplesPerSecond the rate at which it takes them
   * @param waitingSeconds how long its loop has waited for batches in all
   * @param waitingShare the share of its time that it waits now, from 0 to 1
   * @param cpuCores how many cores its process keeps busy
   * @param privateBytes the memory of its process, without the pool
   * @param gpu the number of its GPU in {@code nvidia-smi}
   * @param gpuBusyShare how busy all processes keep that GPU, from 0 to 1
   * @param gpuMemoryBytes the memory that it holds there
   */
  public record ConsumerStats(
      long pid,
      String client,
      int batchSize,
      String state,
      int epochsCompleted,
      long samplesThisEpoch,
      OptionalDouble epochProgress,
      OptionalLong samplesTaken,
      OptionalDouble samplesPerSecond,
      OptionalDouble waitingSeconds,
      OptionalDouble waitingShare,
      OptionalDouble cpuCores,
      OptionalLong privateBytes,
      OptionalLong gpu,
      OptionalDouble gpuBusyShare,
      OptionalLong gpuMemoryBytes) {}

  static StreamStats of(String name, StreamControl.Report report) {
    Frame.Status status = report.status();
    List<Frame.Figure> figures = status.figures();
    return new StreamStats(
        name,
        report.pid(),
        status.samples(),
        status.prepared(),
        status.skipped(),
        real(figures, "samples_per_second"),
        status.poolBytes(),
        whole(figures, "private_bytes"),
        real(figures, "cpu_seconds"),
        real(figures, "cpu_cores"),
        real(figures, "cache_hit_share"),
        Collections.unmodifiableMap(report.counters()),
        Collections.unmodifiableMap(report.settings()),
        status.bottleneck(),
        status.consumers().stream().map(StreamStats::of).toList());
  }

  private static ConsumerStats of(Frame.ConsumerStatus consumer) {
    List<Frame.Figure> figures = consumer.figures();
    return new ConsumerStats(
        consumer.pid(),
        consumer.client(),
        consumer.batchSize(),
        consumer.state(),
        consumer.epochs(),
        consumer.samples(),
        real(figures, "epoch_progress"),
        whole(figures, "samples_taken"),
        real(figures, "samples_per_second"),
        real(figures, "waiting_seconds"),
        real(figures, "waiting_share"),
        real(figures, "cpu_cores"),
        whole(figures, "private_bytes"),
        whole(figures, "gpu"),
        real(figures, "gpu_busy_share"),
        whole(figures, "gpu_memory_bytes"));
  }

  private static OptionalDouble real(List<Frame.Figure> figures, String name) {
    double value = Frame.Figure.of(figures, name);
    return Double.isNaN(value) ? OptionalDouble.empty() : OptionalDouble.of(value);
  }

  private static OptionalLong whole(List<Frame.Figure> figures, String name) {
    return real(figures, name).stream().mapToLong(Math::round).findAny();
  }
}
