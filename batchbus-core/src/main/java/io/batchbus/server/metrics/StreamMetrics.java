package io.batchbus.server.metrics;

import io.batchbus.os.linux.Cores;
import io.batchbus.os.linux.ProcessUsage;
import io.batchbus.protocol.Frame;
import io.batchbus.server.group.ConsumerGroup;
import io.batchbus.server.group.GroupMember;
import io.batchbus.server.source.BlockSource;
import io.batchbus.source.IndexedSource;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;

/** Measures a stream and its consumers once a second, and says in words what limits them. */
public final class StreamMetrics implements AutoCloseable {
  private static final long PERIOD_NS = Duration.ofSeconds(1).toNanos();
  private static final double NOTICEABLE_WAIT = 0.05;
  private static final double BUSY_THREAD = 0.75;
  private static final double IDLE_CORES = 0.15;

  /** Of the ten periods that a quota usually has in a second. */
  private static final double MANY_THROTTLES = 3;

  private static final class ConsumerMeters {
    final RateMeter samples = new RateMeter();
    final RateMeter waited = new RateMeter();
    final RateMeter cpu = new RateMeter();
    double privateBytes = Double.NaN;
  }

  private final GpuMonitor gpus = new GpuMonitor();
  private final BlockSource source;
  private final boolean isLockstep;
  private final RateMeter prepared = new RateMeter();
  private final RateMeter cpu = new RateMeter();
  private final Cores cores = new Cores();
  private final RateMeter idle = new RateMeter();
  private final RateMeter throttles = new RateMeter();
  private final RateMeter preparing = new RateMeter();
  private final Map<GroupMember, ConsumerMeters> consumers = new LinkedHashMap<>();
  private double privateBytes = Double.NaN;
  private long readNs = -PERIOD_NS;
  private long stepNs;
  private long preparingNs;
  private boolean wasPreparing;

  public StreamMetrics(BlockSource source, boolean isLockstep) {
    this.source = source;
    this.isLockstep = isLockstep;
  }

  public void watched() {
    gpus.refresh();
  }

  /** Comes at each step, and returns whether a reading is due. */
  public boolean step(long nowNs, boolean isPreparing) {
    preparingNs += wasPreparing ? nowNs - stepNs : 0;
    stepNs = nowNs;
    wasPreparing = isPreparing;
    return nowNs - readNs >= PERIOD_NS;
  }

  /** Takes the processes that prepare, and the consumers. */
  public void read(long preparedSamples, Set<Long> pids, List<GroupMember> members) {
    readNs = stepNs;
    List<ProcessUsage> usages =
        pids.stream()
            .map(ProcessUsage::of)
            .filter(each -> !Double.isNaN(each.cpuSeconds()))
            .toList();
    cpu.read(readNs, usages.stream().mapToDouble(ProcessUsage::cpuSeconds).sum());
    privateBytes = usages.stream().mapToDouble(ProcessUsage::privateBytes).sum();
    prepared.read(readNs, (double) preparedSamples);
    idle.read(readNs, cores.idleSeconds());
    throttles.read(readNs, (double) cores.throttles());
    preparing.read(readNs, (double) preparingNs / 1e9);
    consumers.keySet().retainAll(Set.copyOf(members));
    for (GroupMember member : members) {
      ConsumerMeters own = consumers.computeIfAbsent(member, _ -> new ConsumerMeters());
      ProcessUsage usage = ProcessUsage.of(member.client.pid());
      own.samples.read(readNs, member.samplesTaken());
      own.waited.read(readNs, (double) member.waitedNs / 1e9);
      own.cpu.read(readNs, usage.cpuSeconds());
      own.privateBytes = usage.privateBytes();
    }
  }

  public List<Frame.Figure> ofStream() {
    double hits = source.samples().indexed.map(IndexedSource::cacheHitShare).orElse(Double.NaN);
    return known(
        List.of(
            new Frame.Figure("samples_per_second", prepared.perSecond()),
            new Frame.Figure("cpu_seconds", cpu.total()),
            new Frame.Figure("cpu_cores", cpu.perSecond()),
            new Frame.Figure("private_bytes", privateBytes),
            new Frame.Figure("cache_hit_share", hits)));
  }

  public Frame.ConsumerStatus statusOf(GroupMember member) {
    ConsumerMeters own = Objects.requireNonNullElseGet(consumers.get(member), ConsumerMeters::new);
    List<Frame.Figure> all =
        new ArrayList<>(
            List.of(
                new Frame.Figure("epoch_progress", member.epochProgress()),
                new Frame.Figure("samples_taken", member.samplesTaken()),
                new Frame.Figure("samples_per_second", own.samples.perSecond()),
                new Frame.Figure("waiting_seconds", (double) member.waitedNs / 1e9),
                new Frame.Figure("waiting_share", Math.min(1, own.waited.perSecond())),
                new Frame.Figure("cpu_cores", own.cpu.perSecond()),
                new Frame.Figure("private_bytes", own.privateBytes)));
    all.addAll(gpus.of(member.client.pid()));
    return member.status(known(all));
  }

  private static List<Frame.Figure> known(List<Frame.Figure> figures) {
    return figures.stream().filter(figure -> Double.isFinite(figure.value())).toList();
  }

  /** Returns one word, a colon, and what that means. */
  public String bottleneck() {
    Map<GroupMember, Double> waits = new LinkedHashMap<>();
    consumers.forEach(
        (member, own) -> {
          if (member.isConsuming && !Double.isNaN(own.waited.perSecond())) {
            waits.put(member, own.waited.perSecond());
          }
        });
    if (waits.isEmpty()) {
      return "none: no job has been reading";
    }
    if (Collections.max(waits.values()) < NOTICEABLE_WAIT) {
      return "jobs: their batches are ready before they ask";
    }
    return preparing.perSecond() < 0.5 ? ofWaiting(waits) : ofPreparing();
  }

  /** Only those that are tied to the one that waits most can be holding it up. */
  private String ofWaiting(Map<GroupMember, Double> waits) {
    ConsumerGroup held =
        Collections.max(waits.entrySet(), Map.Entry.comparingByValue()).getKey().group;
    waits.keySet().removeIf(member -> !isLockstep && !member.group.equals(held));
    if (waits.size() == 1) {
      return "buffer: jobs wait though the stream is often idle. Raise --buffer or --memory";
    }
    GroupMember slowest = Collections.min(waits.entrySet(), Map.Entry.comparingByValue()).getKey();
    return "job: the others wait for pid %d, %s"
        .formatted(
            slowest.client.pid(),
            isLockstep ? "because the stream is in lockstep" : "a rank of their group");
  }

  private String ofPreparing() {
    int threads = source.threads();
    if (idle.perSecond() < IDLE_CORES * Math.min(2, Runtime.getRuntime().availableProcessors())
        || throttles.perSecond() >= MANY_THROTTLES) {
      return String.format(
          Locale.ROOT,
          "cpu: all cores are busy, %.1f of them preparing. Add cores or a cache, or lighten the recipe",
          cpu.perSecond());
    }
    if (cpu.perSecond() >= BUSY_THREAD * threads) {
      return "threads: the stream is busy on all that it has (%d). Raise --threads, or a loader's num_workers"
          .formatted(threads);
    }
    return "storage: the stream's threads wait for their samples. Raise --fetchers or num_workers, or add a cache";
  }

  @Override
  public void close() {
    gpus.close();
  }
}
