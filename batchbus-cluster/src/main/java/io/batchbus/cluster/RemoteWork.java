package io.batchbus.cluster;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.spec.Address;
import io.batchbus.server.remote.RemoteScheduler;
import io.batchbus.server.remote.RemoteTask;
import io.batchbus.server.remote.RemoteTaskRunner;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.IndexedSource;
import io.batchbus.text.Printable;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.stream.Stream;

/**
 * Both ends of preparing blocks for another machine. The worker calls, so it needs no open port.
 *
 * <pre>
 * take: nothing -&gt; nothing, or | i64 id | for each row: i64 sample, i64 state |
 * give: | i64 id | the rows, or nothing if it could not make them | -&gt; nothing
 * </pre>
 */
public final class RemoteWork {
  private static final Duration WAIT_FOR_WORK = Duration.ofSeconds(1);
  private static final Duration TAKE_TIMEOUT = Duration.ofSeconds(10);
  private static final Duration GIVE_TIMEOUT = Duration.ofSeconds(60);
  private static final Duration RETRY = Duration.ofMillis(500);
  private static final int MAX_WARNINGS = 100;

  private final RpcClient client;
  private final IndexedSource source;
  private final Map<String, String> settings;
  private final Consumer<String> log;
  private final AtomicReference<String> state = new AtomicReference<>("");
  private final AtomicInteger warnings = new AtomicInteger();
  private long reconnectedNs = System.nanoTime();

  private RemoteWork(
      RpcClient client, IndexedSource source, Map<String, String> settings, Consumer<String> log) {
    this.client = client;
    this.source = source;
    this.settings = settings;
    this.log = log;
  }

  /** Hands the stream's tasks to workers that have the same settings. */
  static void offer(RpcServer rpcServer, RemoteScheduler remote, Map<String, String> settings) {
    rpcServer.route(
        RpcFormat.Call.TAKE,
        settings,
        _ -> remote.take(WAIT_FOR_WORK).map(RemoteWork::encode).orElse(new byte[0]));
    rpcServer.route(
        RpcFormat.Call.GIVE,
        settings,
        request -> {
          remote.give(
              ByteBuffer.wrap(request).getLong(),
              MemorySegment.ofArray(request).asSlice(Long.BYTES));
          return new byte[0];
        });
  }

  private static byte[] encode(RemoteTask task) {
    ByteBuffer bytes =
        ByteBuffer.allocate(Long.BYTES * (1 + 2 * task.samples().size())).putLong(task.id());
    for (int row = 0; row < task.samples().size(); row++) {
      bytes.putLong(task.samples().get(row)).putLong(task.states().get(row));
    }
    return bytes.array();
  }

  private static RemoteTask decode(ByteBuffer bytes) {
    RemoteTask task = new RemoteTask(bytes.getLong(), new ArrayList<>(), new ArrayList<>());
    while (bytes.hasRemaining()) {
      task.samples().add(bytes.getLong());
      task.states().add(bytes.getLong());
    }
    return task;
  }

  /**
   * Prepares blocks for the stream at that address, and waits whenever it is down. It ends only by
   * throwing, for example when the stream refuses this worker.
   */
  public static void work(
      Address stream,
      Credentials credentials,
      IndexedSource source,
      Map<String, String> settings,
      int threads,
      Consumer<String> log) {
    try (RpcClient client = new RpcClient(stream, credentials, RpcFormat.RELEASE)) {
      RemoteWork work = new RemoteWork(client, source, settings, log);
      Executor thread = task -> Thread.ofPlatform().name("batchbus-worker").daemon().start(task);
      CompletableFuture.anyOf(
              Stream.generate(() -> CompletableFuture.runAsync(work::run, thread))
                  .limit(threads)
                  .toArray(CompletableFuture<?>[]::new))
          .join();
    } catch (CompletionException e) {
      throw e.getCause() instanceof RuntimeException cause ? cause : e;
    }
  }

  private void run() {
    try (RemoteTaskRunner runner = new RemoteTaskRunner(source)) {
      while (true) {
        try {
          byte[] taken = client.call(RpcFormat.Call.TAKE, settings, new byte[0], TAKE_TIMEOUT);
          changeState("working for " + client.address, "");
          if (taken.length > 0) {
            client.call(
                RpcFormat.Call.GIVE,
                settings,
                result(runner, decode(ByteBuffer.wrap(taken))),
                GIVE_TIMEOUT);
          }
        } catch (RpcClient.Failure e) {
          if (e.isRefusal) {
            throw new BatchbusException(
                "the stream at %s refuses: %s".formatted(client.address, e.getMessage()), e);
          }
          changeState("waiting for " + client.address, ": " + e.getMessage());
          reconnect();
          LockSupport.parkNanos(RETRY.toNanos());
        }
      }
    }
  }

  /** Reconnects at most once in a while, since each reset also fails the other threads' calls. */
  private synchronized void reconnect() {
    if (System.nanoTime() - reconnectedNs >= 4 * RETRY.toNanos()) {
      reconnectedNs = System.nanoTime();
      client.reset();
    }
  }

  private void changeState(String next, String why) {
    if (!state.getAndSet(next).equals(next)) {
      log.accept(next + why);
    }
  }

  /**
   * Hands a failed block back empty. The sample may be unreadable only on this machine, so the
   * stream tries it itself.
   */
  private byte[] result(RemoteTaskRunner runner, RemoteTask task) {
    List<MemorySegment> pieces = new ArrayList<>();
    pieces.add(MemorySegment.ofArray(ByteBuffer.allocate(Long.BYTES).putLong(task.id()).array()));
    try {
      pieces.addAll(runner.run(task));
    } catch (BadSampleException | BatchbusException e) {
      if (warnings.incrementAndGet() <= MAX_WARNINGS) {
        log.accept("handed a block back, for " + Printable.of(String.valueOf(e.getMessage())));
      }
    }
    return RpcFormat.join(pieces);
  }
}
