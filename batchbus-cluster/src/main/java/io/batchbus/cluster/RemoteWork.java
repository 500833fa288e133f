package io.batchbus.cluster;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.peers.Address;
import io.batchbus.server.RemoteScheduler;
import io.batchbus.server.RemoteTask;
import io.batchbus.server.RemoteTaskRunner;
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
  private static final Duration TAKE_PATIENCE = Duration.ofSeconds(10);
  private static final Duration GIVE_PATIENCE = Duration.ofSeconds(60);
  private static final Duration RETRY = Duration.ofMillis(500);
  private static final int MAX_WARNINGS = 100;

  private final RpcClient caller;
  private final IndexedSource source;
  private final Map<String, String> terms;
  private final Consumer<String> say;
  private final AtomicReference<String> state = new AtomicReference<>("");
  private final AtomicInteger warnings = new AtomicInteger();
  private long reconnectedNs = System.nanoTime();

  private RemoteWork(
      RpcClient caller, IndexedSource source, Map<String, String> terms, Consumer<String> say) {
    this.caller = caller;
    this.source = source;
    this.terms = terms;
    this.say = say;
  }

  /** Hands the stream's errands to workers that have the same terms. */
  public static void offer(RpcServer listener, RemoteScheduler remote, Map<String, String> terms) {
    listener.route(
        RpcFormat.Call.TAKE,
        terms,
        _ -> remote.take(WAIT_FOR_WORK).map(RemoteWork::spell).orElse(new byte[0]));
    listener.route(
        RpcFormat.Call.GIVE,
        terms,
        request -> {
          remote.give(
              ByteBuffer.wrap(request).getLong(),
              MemorySegment.ofArray(request).asSlice(Long.BYTES));
          return new byte[0];
        });
  }

  private static byte[] spell(RemoteTask task) {
    ByteBuffer bytes =
        ByteBuffer.allocate(Long.BYTES * (1 + 2 * task.samples().size())).putLong(task.id());
    for (int row = 0; row < task.samples().size(); row++) {
      bytes.putLong(task.samples().get(row)).putLong(task.states().get(row));
    }
    return bytes.array();
  }

  private static RemoteTask read(ByteBuffer bytes) {
    RemoteTask task = new RemoteTask(bytes.getLong(), new ArrayList<>(), new ArrayList<>());
    while (bytes.hasRemaining()) {
      task.samples().add(bytes.getLong());
      task.states().add(bytes.getLong());
    }
    return task;
  }

  /**
   * Works for that stream, whenever it is there. It returns only by throwing, as when it is
   * refused.
   */
  public static void work(
      Address stream,
      Credentials access,
      IndexedSource source,
      Map<String, String> terms,
      int threads,
      Consumer<String> say) {
    try (RpcClient caller = new RpcClient(stream, access, RpcFormat.RELEASE)) {
      RemoteWork work = new RemoteWork(caller, source, terms, say);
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
          byte[] taken = caller.call(RpcFormat.Call.TAKE, terms, new byte[0], TAKE_PATIENCE);
          enter("working for " + caller.address, "");
          if (taken.length > 0) {
            caller.call(
                RpcFormat.Call.GIVE,
                terms,
                result(runner, read(ByteBuffer.wrap(taken))),
                GIVE_PATIENCE);
          }
        } catch (RpcClient.Failure e) {
          if (e.isRefusal) {
            throw new BatchbusException(
                "the stream at %s refuses: %s".formatted(caller.address, e.getMessage()), e);
          }
          enter("waiting for " + caller.address, ": " + e.getMessage());
          reconnect();
          LockSupport.parkNanos(RETRY.toNanos());
        }
      }
    }
  }

  /** One thread does it for all, or each would fail the others' new calls. */
  private synchronized void reconnect() {
    if (System.nanoTime() - reconnectedNs >= 4 * RETRY.toNanos()) {
      reconnectedNs = System.nanoTime();
      caller.reset();
    }
  }

  private void enter(String next, String why) {
    if (!state.getAndSet(next).equals(next)) {
      say.accept(next + why);
    }
  }

  /** The stream judges for itself whether a sample is bad: only this machine may fail at it. */
  private byte[] result(RemoteTaskRunner runner, RemoteTask task) {
    List<MemorySegment> pieces = new ArrayList<>();
    pieces.add(MemorySegment.ofArray(ByteBuffer.allocate(Long.BYTES).putLong(task.id()).array()));
    try {
      pieces.addAll(runner.run(task));
    } catch (BadSampleException | BatchbusException e) {
      if (warnings.incrementAndGet() <= MAX_WARNINGS) {
        say.accept("handed a block back, for " + Printable.of(String.valueOf(e.getMessage())));
      }
    }
    return RpcFormat.join(pieces);
  }
}
