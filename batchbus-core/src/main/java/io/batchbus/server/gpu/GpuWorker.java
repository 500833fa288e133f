package io.batchbus.server.gpu;

import io.batchbus.BatchbusException;
import io.batchbus.device.Accelerator;
import io.batchbus.os.linux.Mapping;
import io.batchbus.protocol.Frame;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.IntPredicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * One GPU's cache, on a thread of its own, so that a slow driver holds up nobody else. The calls
 * return at once, and are carried out in their order.
 */
final class GpuWorker {
  private static final Duration STOP_PATIENCE = Duration.ofSeconds(1);

  /** What one connection holds. */
  private static final class Holder {
    /** By the number of the request. */
    final Map<Long, GpuCache.Lease> leases = new HashMap<>();

    int knownBuffers;
  }

  private final ExecutorService thread =
      Executors.newSingleThreadExecutor(
          Thread.ofPlatform().name("batchbus-gpu").daemon().factory());
  private final Mapping host;
  private final Map<Integer, Holder> holders = new HashMap<>();
  private @Nullable Accelerator gpu;
  private @Nullable GpuCache cache;

  /** It closes the mapping, which is its own so that it outlasts a copy that hangs. */
  GpuWorker(Mapping host) {
    this.host = host;
  }

  /** Gives why the GPU cannot be used; nothing if it can. */
  CompletableFuture<String> open(Supplier<Accelerator> opener, long limitBytes) {
    return CompletableFuture.supplyAsync(
        () -> {
          try {
            gpu = opener.get();
            cache = new GpuCache(gpu, host.memory(), limitBytes);
            return "";
          } catch (BatchbusException e) {
            return String.valueOf(e.getMessage());
          }
        },
        thread);
  }

  CompletableFuture<Frame.Fetched> fetch(int session, Frame.Fetch request, IntPredicate isInUse) {
    return ask(
        open -> {
          Holder holder = holders.computeIfAbsent(session, _ -> new Holder());
          for (long number : request.released()) {
            Optional.ofNullable(holder.leases.remove(number)).ifPresent(open::release);
          }
          GpuCache.Lease lease;
          try {
            lease =
                request.writes()
                    ? open.write(request.ranges(), isInUse)
                    : open.read(request.ranges(), isInUse);
          } catch (BatchbusException e) {
            return Frame.Fetched.refusal(request, String.valueOf(e.getMessage()));
          }
          holder.leases.put(request.number(), lease);
          List<Frame.GpuBuffer> added =
              open.buffers().stream()
                  .skip(holder.knownBuffers)
                  .map(each -> new Frame.GpuBuffer(each.handle(), each.bytes(), each.pattern()))
                  .toList();
          holder.knownBuffers += added.size();
          return new Frame.Fetched(request.number(), added, lease.places(), "");
        });
  }

  void forget(int session) {
    tell(
        open ->
            Optional.ofNullable(holders.remove(session))
                .ifPresent(holder -> holder.leases.values().forEach(open::release)));
  }

  CompletableFuture<?> completeHost() {
    return CompletableFuture.runAsync(ifOpen(GpuCache::completeHost), thread);
  }

  void tell(Consumer<GpuCache> news) {
    thread.execute(ifOpen(news));
  }

  private Runnable ifOpen(Consumer<GpuCache> work) {
    return () -> Optional.ofNullable(cache).ifPresent(work);
  }

  private <T> CompletableFuture<T> ask(Function<GpuCache, T> work) {
    return CompletableFuture.supplyAsync(() -> work.apply(Objects.requireNonNull(cache)), thread);
  }

  /** Leaves the GPU. A context that has failed refuses everything, so errors are dropped. */
  void stop() {
    var _ =
        thread.submit(
            () -> {
              try (host) {
                Optional.ofNullable(gpu).ifPresent(Accelerator::close);
              }
            });
    thread.shutdown();
  }

  void awaitStop() {
    try {
      boolean _ = thread.awaitTermination(STOP_PATIENCE.toMillis(), TimeUnit.MILLISECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
