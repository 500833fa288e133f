package io.batchbus.server.gpu;

import io.batchbus.BatchbusException;
import io.batchbus.device.GpuAccess;
import io.batchbus.os.linux.Mapping;
import io.batchbus.planner.plan.Action;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.server.connection.Session;
import io.batchbus.server.pool.Pool;
import io.batchbus.server.source.BlockPreparer;
import io.batchbus.server.source.SourceEvent;
import io.batchbus.text.Printable;
import java.util.BitSet;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Consumer;
import java.util.stream.Stream;

/**
 * Decides on which GPUs the server uploads for its consumers, and passes their requests on. It
 * stands between the source and the planner, to see when a block's content changes.
 *
 * <p>The server opens a GPU only for a process that has opened it already, so in exclusive-process
 * mode it cannot take that process's place. A process that is alone on its GPU has nothing to gain,
 * and uploads for itself.
 */
public final class GpuSharing implements BlockPreparer, AutoCloseable {
  /** So that an answer fits into a frame, even if earlier requests have cut up its ranges. */
  private static final int MAX_PLACES = 1 << 15;

  private static final class SharedGpu {
    final String id;
    final Set<Session> importers = new LinkedHashSet<>();
    Optional<GpuWorker> worker = Optional.empty();

    /** Once the worker has tried to open it. */
    Optional<Frame.Imported> answer = Optional.empty();

    SharedGpu(String id) {
      this.id = id;
    }
  }

  private final GpuAccess access;
  private final Pool pool;
  private final long limitBytes;
  private final BlockPreparer inner;
  private final Runnable wakeServer;
  private final HostCompletion hostCompletion;
  private final Map<String, SharedGpu> gpus = new HashMap<>();
  private final Queue<Runnable> forServerThread = new ConcurrentLinkedQueue<>();

  public GpuSharing(
      GpuAccess access, Pool pool, long limitBytes, BlockPreparer inner, Runnable wakeServer) {
    this.access = access;
    this.pool = pool;
    this.limitBytes = limitBytes;
    this.inner = inner;
    this.wakeServer = wakeServer;
    hostCompletion = new HostCompletion(inner::submit, this::download);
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
    workers().forEach(worker -> worker.tell(cache -> cache.preparing(order.block())));
    hostCompletion.submit(order);
  }

  @Override
  public List<SourceEvent> poll(long nowNs) {
    for (Runnable work; (work = forServerThread.poll()) != null; ) {
      work.run();
    }
    List<SourceEvent> events = inner.poll(nowNs);
    for (SourceEvent event : events) {
      if (event instanceof SourceEvent.Prepared content) {
        int block = content.order().block();
        workers().forEach(worker -> worker.tell(cache -> cache.prepared(block)));
        hostCompletion.prepared(block);
      }
    }
    hostCompletion.step(nowNs);
    return events;
  }

  public void admit(Session session, Frame.Import request) {
    if (request.device().isEmpty()) {
      hostCompletion.request(() -> session.send(new Frame.Imported(false, false, "")));
      return;
    }
    SharedGpu gpu = gpus.computeIfAbsent(Printable.of(request.device()), SharedGpu::new);
    gpu.importers.add(session);
    long processes = gpu.importers.stream().map(each -> each.peer.pid()).distinct().count();
    if (gpu.worker.isPresent()) {
      gpu.answer.ifPresent(session::send);
    } else if (request.evenAlone() || isOwn(gpu) || processes > 1) {
      open(gpu);
    } else {
      session.send(new Frame.Imported(false, false, ""));
    }
  }

  private void open(SharedGpu gpu) {
    GpuWorker worker = new GpuWorker(Mapping.writable(pool.writable(), pool.fileBytes()));
    gpu.worker = Optional.of(worker);
    then(
        worker.open(() -> access.opener().apply(gpu.id), limitBytes),
        whyNot -> {
          Frame.Imported answer = new Frame.Imported(whyNot.isEmpty(), isOwn(gpu), whyNot);
          gpu.answer = Optional.of(answer);
          gpu.importers.forEach(importer -> importer.send(answer));
        });
  }

  /** {@code blocksInUse} are those that some consumer has yet to finish. */
  public void fetch(Session session, Frame.Fetch request, BitSet blocksInUse) {
    SharedGpu gpu =
        gpuOf(session)
            .filter(found -> found.answer.filter(Frame.Imported::isShared).isPresent())
            .orElseThrow(() -> new ProtocolException("it fetches for a GPU that is not shared"));
    for (Frame.BlockRange range : request.ranges()) {
      if (range.bytes() == 0 || range.bytes() > pool.fileBytes() - range.offset()) {
        throw new ProtocolException("it fetches bytes that the pool does not have");
      }
    }
    if (request.writes() && !(isOwn(gpu) && hostCompletion.allowWrites(request.ranges()))) {
      session.send(Frame.Fetched.refusal(request, ""));
      return;
    }
    then(
        gpu.worker.orElseThrow().fetch(session.id, request, blocksInUse::get),
        answer ->
            session.send(
                answer.places().size() <= MAX_PLACES
                    ? answer
                    : new Frame.Fetched(request.number(), answer.added(), List.of(), "")));
  }

  /** The server leaves a GPU with its last consumer, unless a producer's batches lie only there. */
  public void disconnected(Session session) {
    gpuOf(session)
        .ifPresent(
            gpu -> {
              gpu.importers.remove(session);
              gpu.worker.ifPresent(worker -> worker.forget(session.id));
              if (gpu.importers.isEmpty() && !(isOwn(gpu) && hostCompletion.isIncomplete())) {
                gpus.remove(gpu.id);
                gpu.worker.ifPresent(GpuWorker::stop);
              }
            });
  }

  private void download(Runnable whenDone) {
    SharedGpu own = gpus.values().stream().filter(this::isOwn).findFirst().orElseThrow();
    then(own.worker.orElseThrow().completeHost(), _ -> whenDone.run());
  }

  /** Goes on with a worker's result on the server's thread. An exception fails the stream. */
  private <T> void then(CompletableFuture<T> work, Consumer<T> next) {
    var _ =
        work.whenComplete(
            (result, failure) -> {
              forServerThread.add(
                  () -> {
                    if (failure != null) {
                      throw new BatchbusException(
                          "a copy on the GPU failed: " + work.exceptionNow().getMessage(), failure);
                    }
                    next.accept(result);
                  });
              wakeServer.run();
            });
  }

  private boolean isOwn(SharedGpu gpu) {
    return access.own().equals(Optional.of(gpu.id));
  }

  private Optional<SharedGpu> gpuOf(Session session) {
    return gpus.values().stream().filter(gpu -> gpu.importers.contains(session)).findFirst();
  }

  private Stream<GpuWorker> workers() {
    return gpus.values().stream().flatMap(gpu -> gpu.worker.stream());
  }

  @Override
  public void close() {
    workers().forEach(GpuWorker::stop);
    workers().forEach(GpuWorker::awaitStop);
  }
}
