package io.batchbus.server.metrics;

import io.batchbus.device.NvidiaSmi;
import io.batchbus.protocol.Frame;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/**
 * How busy each process's GPU is, and how much of it the process holds. A thread of its own asks.
 */
final class GpuMonitor implements AutoCloseable {
  private static final Duration UNWATCHED = Duration.ofSeconds(30);
  private static final Duration WATCHED = Duration.ofSeconds(2);
  private static final double MIB = 1 << 20;

  private final Semaphore interest = new Semaphore(0);
  private final Thread thread =
      Thread.ofPlatform().name("batchbus-gpus").daemon().unstarted(this::run);
  private volatile Map<String, List<Frame.Figure>> byPid = Map.of();

  GpuMonitor() {
    thread.start();
  }

  /** Somebody looks, so the figures should be fresh. */
  void refresh() {
    interest.release();
  }

  List<Frame.Figure> of(long pid) {
    return byPid.getOrDefault(Long.toString(pid), List.of());
  }

  private void run() {
    try {
      for (Thread.sleep(WATCHED); NvidiaSmi.find().isPresent(); Thread.sleep(WATCHED)) {
        interest.drainPermits();
        byPid = read();
        boolean _ = interest.tryAcquire(UNWATCHED.toSeconds(), TimeUnit.SECONDS);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private static Map<String, List<Frame.Figure>> read() {
    Map<String, List<String>> gpus = new HashMap<>();
    NvidiaSmi.query("gpu", "uuid", "index", "utilization.gpu")
        .forEach(row -> gpus.put(row.getFirst(), row));
    Map<String, List<Frame.Figure>> found = new HashMap<>();
    for (List<String> use : NvidiaSmi.query("compute-apps", "pid", "gpu_uuid", "used_memory")) {
      List<String> gpu = gpus.getOrDefault(use.get(1), List.of("", "", ""));
      found.put(
          use.getFirst(),
          List.of(
              new Frame.Figure("gpu", number(gpu.get(1))),
              new Frame.Figure("gpu_busy_share", number(gpu.get(2)) / 100),
              new Frame.Figure("gpu_memory_bytes", number(use.get(2)) * MIB)));
    }
    return found;
  }

  /** It prints words for what a GPU cannot tell. */
  private static double number(String text) {
    return text.matches("\\d{1,15}") ? Double.parseDouble(text) : Double.NaN;
  }

  @Override
  public void close() {
    thread.interrupt();
  }
}
