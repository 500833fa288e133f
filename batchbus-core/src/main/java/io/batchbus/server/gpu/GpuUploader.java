package io.batchbus.server.gpu;

import io.batchbus.BatchbusException;
import io.batchbus.device.Accelerator;
import io.batchbus.device.PoolMirror;
import io.batchbus.planner.plan.Action;
import io.batchbus.protocol.Frame;
import io.batchbus.server.source.BlockPreparer;
import io.batchbus.server.source.BlockSource;
import io.batchbus.server.source.SourceEvent;
import io.batchbus.text.Units;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * Stands between the source and the planner, for whom a block is prepared only once it is on every
 * GPU that has a pool. One thread makes the copies, in the order in which they were asked for, so a
 * pool that is added later misses no block.
 */
public final class GpuUploader implements BlockPreparer, AutoCloseable {
  private static final Duration TIMEOUT = Duration.ofSeconds(60);
  private static final Duration STOP_PATIENCE = Duration.ofSeconds(1);
  private static final ByteBuffer NOTHING = ByteBuffer.allocate(0);

  /** Work for the GPU's thread. It returns what the server's thread must do then. */
  private record UploadTask(CompletableFuture<Runnable> result, long askedAtNs) {}

  private final BlockSource source;
  private final BlockPreparer inner;
  private final PoolMirror mirror;
  private final Runnable wakeServer;
  private final ExecutorService thread =
      Executors.newSingleThreadExecutor(
          Thread.ofPlatform().name("batchbus-gpu").daemon().factory());
  private final Deque<UploadTask> tasks = new ArrayDeque<>();
  private final List<SourceEvent> news = new ArrayList<>();

  /** What a producer wrote on the GPU, while nobody needed it on the host. */
  private final Map<Integer, List<PoolMirror.Range>> onlyOnDevice = new HashMap<>();

  /** Orders that wait for a download, which would overwrite what the producer fills in. */
  private final List<Action.Prepare> heldBack = new ArrayList<>();

  private int downloads;
  private boolean hostIsNeeded;
  private long nowNs;

  public GpuUploader(
      Accelerator device,
      BlockSource source,
      BlockPreparer inner,
      Runnable wakeServer,
      Consumer<String> warn) {
    this.source = source;
    this.inner = inner;
    this.wakeServer = wakeServer;
    mirror = device.mirror(source.pool().reserveAll(), warn);
  }

  @Override
  public void foresee(List<Long> samples) {
    inner.foresee(samples);
  }

  @Override
  public long rescan() {
    return inner.rescan();
  }

  @Override
  public void submit(Action.Prepare order) {
    onlyOnDevice.remove(order.block());
    if (downloads > 0) {
      heldBack.add(order);
    } else {
      inner.submit(order);
    }
  }

  /** Returns the source's events in their order, as their blocks arrive on the GPU. */
  @Override
  public List<SourceEvent> poll(long nowNs) {
    this.nowNs = nowNs;
    List<SourceEvent> events = inner.poll(nowNs);
    if (!events.isEmpty()) {
      spread(events);
    }
    while (!tasks.isEmpty() && tasks.element().result().isDone()) {
      CompletableFuture<Runnable> result = tasks.remove().result();
      if (result.isCompletedExceptionally()) {
        throw new BatchbusException(
            "a copy to the GPU failed: " + result.exceptionNow().getMessage());
      }
      result.resultNow().run();
    }
    if (!tasks.isEmpty() && nowNs - tasks.element().askedAtNs() > TIMEOUT.toNanos()) {
      throw new BatchbusException(
          "the GPU has not finished a copy in %s. Check it with nvidia-smi"
              .formatted(Units.seconds(TIMEOUT)));
    }
    List<SourceEvent> arrived = List.copyOf(news);
    news.clear();
    return arrived;
  }

  private void spread(List<SourceEvent> events) {
    List<PoolMirror.Content> blocks = new ArrayList<>();
    List<PoolMirror.Range> forHost = new ArrayList<>();
    for (SourceEvent event : events) {
      if (event instanceof SourceEvent.Prepared block) {
        blocks.add(source.contentOf(block));
        if (hostIsNeeded) {
          forHost.addAll(blocks.getLast().onDevice());
        } else {
          onlyOnDevice.put(block.order().block(), blocks.getLast().onDevice());
        }
      }
    }
    start(
        () -> {
          mirror.spread(blocks);
          mirror.download(forHost);
          return () -> news.addAll(events);
        });
  }

  /** Answers on the server's thread, once that GPU's pool, or else the host's, is complete. */
  public void export(String device, Consumer<Frame.Exported> answer) {
    if (device.isEmpty()) {
      completeHost(() -> answer.accept(withoutHandle("")));
      return;
    }
    start(
        () -> {
          try {
            PoolMirror.Export export = mirror.export(device);
            return () -> answer.accept(new Frame.Exported(export.handle(), export.pattern(), ""));
          } catch (BatchbusException e) {
            return () -> answer.accept(withoutHandle(String.valueOf(e.getMessage())));
          }
        });
  }

  private static Frame.Exported withoutHandle(String why) {
    return new Frame.Exported(NOTHING, NOTHING, why);
  }

  private void completeHost(Runnable then) {
    List<PoolMirror.Range> missing = onlyOnDevice.values().stream().flatMap(List::stream).toList();
    onlyOnDevice.clear();
    hostIsNeeded = true;
    downloads++;
    start(
        () -> {
          mirror.download(missing);
          return () -> {
            if (--downloads == 0) {
              heldBack.forEach(inner::submit);
              heldBack.clear();
            }
            then.run();
          };
        });
  }

  private void start(Supplier<Runnable> work) {
    CompletableFuture<Runnable> result = CompletableFuture.supplyAsync(work, thread);
    var _ = result.whenComplete((_, _) -> wakeServer.run());
    tasks.add(new UploadTask(result, nowNs));
  }

  @Override
  public void close() {
    thread.execute(mirror::close);
    thread.shutdown();
    try {
      boolean _ = thread.awaitTermination(STOP_PATIENCE.toMillis(), TimeUnit.MILLISECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
