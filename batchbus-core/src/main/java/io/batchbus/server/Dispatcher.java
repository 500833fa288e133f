package io.batchbus.server;

import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.protocol.Selection;
import io.batchbus.protocol.StreamInfo;
import io.batchbus.server.connection.ConnectionLoop;
import io.batchbus.server.connection.QueryHandler;
import io.batchbus.server.connection.Session;
import io.batchbus.server.gpu.GpuSharing;
import io.batchbus.server.group.BlockDelivery;
import io.batchbus.server.group.ConsumerGroup;
import io.batchbus.server.group.ConsumerGroups;
import io.batchbus.server.group.GroupMember;
import io.batchbus.server.group.SharedPlanner;
import io.batchbus.server.metrics.StreamMetrics;
import io.batchbus.server.order.DirectOrder;
import io.batchbus.server.order.SampleOrder;
import io.batchbus.server.order.ShardedOrder;
import io.batchbus.server.pool.Pool;
import io.batchbus.server.source.BlockPreparer;
import io.batchbus.server.source.BlockSource;
import io.batchbus.server.source.EpochContent;
import io.batchbus.server.source.ProducerBlockSource;
import io.batchbus.server.source.SelectionResolver;
import io.batchbus.server.source.SourceSamples;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.MixtureSource;
import io.batchbus.source.RowSchema;
import io.batchbus.spec.SpecMatcher;
import io.batchbus.spec.StreamSettings;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.BitSet;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Puts a stream's parts together, passes each request to one of them, and knows when to end. */
final class Dispatcher implements ConnectionLoop.Handler, AutoCloseable {
  private static final long SPARE_PAYLOAD_BYTES = 4 << 20;
  private static final long MAX_PAYLOAD_BYTES = 2_000_000_000;

  final BlockSource source;
  final BlockDelivery delivery;

  private final String name;
  private final StreamSettings settings;
  private final SampleOrder order;
  private final SelectionResolver resolver;
  private final ConnectionLoop connections;
  private final Optional<GpuSharing> gpus;
  private final ConsumerGroups groups;
  private final StreamMetrics metrics;
  private final QueryHandler queries;
  private final Consumer<Frame.ConsumerStatus> departures;
  private long lastAttendedNs;
  private boolean somebodyFinished;
  private boolean hasHadConsumers;
  private @Nullable String ending;

  Dispatcher(
      String name,
      StreamSettings settings,
      BlockSource source,
      Optional<SpecMatcher> matcher,
      ConnectionLoop connections,
      Consumer<String> notices,
      Consumer<Frame.ConsumerStatus> departures,
      Optional<SharedPlanner> planner) {
    this.name = name;
    this.settings = settings;
    this.source = source;
    this.connections = connections;
    this.departures = departures;
    SourceSamples samples = source.samples();
    resolver = new SelectionResolver(samples, settings.lockstep());
    order =
        settings.ranks().isEmpty()
            ? new DirectOrder(source.plan(), samples)
            : new ShardedOrder(source.plan(), samples, source, settings);
    BlockPreparer onHost = order instanceof ShardedOrder sharded ? sharded : source;
    long gpuBytes = settings.memoryBytes().orElse(Long.MAX_VALUE);
    gpus =
        settings
            .gpus()
            .map(
                access ->
                    new GpuSharing(access, source.pool(), gpuBytes, onHost, connections::wake));
    BlockPreparer preparer = gpus.isPresent() ? gpus.get() : onHost;
    delivery =
        new BlockDelivery(
            name,
            settings,
            new BlockDelivery.Parts(
                samples, source.pool(), order, preparer, notices, connections::wake),
            planner.orElseGet(() -> new SharedPlanner(order.plan())));
    groups = delivery.groups;
    queries = new QueryHandler(samples.indexed, matcher, connections::wake);
    metrics = new StreamMetrics(source, settings.lockstep() || samples.epochInfo().sequential());
  }

  /** Its time without a consumer counts from now. */
  void begin(long nowNs) {
    lastAttendedNs = nowNs;
  }

  /** Handles everything that has happened. Throws if the stream must fail. */
  void step(long nowNs) {
    delivery.setTime(nowNs);
    connections.read(nowNs, this);
    if (delivery.step(nowNs)) {
      connections.wake();
    }
    source.startOrders();
    queries.answerMeasurements(delivery.endedRescan());
    queries.poll((session, match) -> compared(session, match, nowNs));
    endIfUnattended(nowNs);
    if (metrics.step(nowNs, delivery.isPreparing())) {
      metrics.read(delivery.preparedRows(), preparingPids(), groups.consumers());
    }
  }

  private Set<Long> preparingPids() {
    Set<Long> pids = new HashSet<>(Set.of(ProcessHandle.current().pid()));
    connections.sessions().stream()
        .filter(session -> session.stage == Session.Stage.PRODUCING)
        .forEach(session -> pids.add((long) session.peer.pid()));
    return pids;
  }

  /** Silence lets each consumer's own time-out decide how long it waits for a frozen producer. */
  void sendHeartbeats(long nowNs) {
    if (!(source instanceof ProducerBlockSource producer && producer.isFrozen(nowNs))) {
      groups.consumers().forEach(GroupMember::sendHeartbeat);
      queries.sendHeartbeats();
    }
  }

  void tellConsumers(Frame.Reply frame) {
    groups.consumers().forEach(member -> member.send(frame));
  }

  /** Returns why the stream is over, if it is. */
  Optional<String> ending() {
    return Optional.ofNullable(ending).or(delivery::ending);
  }

  /** Returns whether the stream fails only because its producer's process has died. */
  boolean isOrphaned() {
    return source instanceof ProducerBlockSource producer && producer.isOrphaned();
  }

  void stop() {
    ending = "stream \"%s\" was stopped".formatted(name);
  }

  /** An outdated stream that nobody reads makes room at once: the next one may need its port. */
  private void compared(Session caller, SpecMatcher.Match match, long nowNs) {
    if (match.isSuperseded() && hasHadConsumers && groups.consumers().isEmpty()) {
      ending = "stream \"%s\" has ended, since its source has changed".formatted(name);
      return;
    }
    if (match.differences().isEmpty()) {
      lastAttendedNs = nowNs; // The caller is about to attach.
    }
    caller.connection.queue(new Frame.Compared(match.differences(), match.added()));
  }

  private void endIfUnattended(long nowNs) {
    Optional<Duration> timeout = settings.idleTimeout();
    if (!groups.consumers().isEmpty()) {
      lastAttendedNs = nowNs;
    } else if (somebodyFinished) {
      ending = settings.epochsServed(name);
    } else if (timeout.isPresent() && nowNs - lastAttendedNs >= timeout.get().toNanos()) {
      ending = "stream \"%s\" had no consumer for %s".formatted(name, Units.seconds(timeout.get()));
    }
  }

  @Override
  public void handle(Session session, Frame.Request request) {
    switch (request) {
      case Frame.Hello _ -> throw new ProtocolException("it said hello twice");
      case Frame.Describe _ -> {
        metrics.watched();
        session.connection.queue(status());
      }
      case Frame.Compare part -> queries.compare(session, part);
      case Frame.ListLabels from ->
          queries.listLabels(session, from, source.samples().epochInfo().identity());
      case Frame.Measure(Frame.Mixing mixing) ->
          queries.measure(
              session,
              source.samples().epochInfo().grows() ? source.rescan() : 0,
              selection -> order.sizeOf(resolver.resolve(selection, mixing)));
      case Frame.Stop _ -> stop();
      case Frame.Import wanted -> gpusFor(session, Session.Stage.GREETED).admit(session, wanted);
      case Frame.Fetch fetch ->
          gpusFor(session, Session.Stage.IMPORTING).fetch(session, fetch, delivery.leasedBlocks());
      case Frame.Part part -> session.add(part, maxPayloadBytes(session), source.samples().size());
      case Frame.Seed wanted -> session.seed = Optional.of(wanted);
      case Frame.Attach attach -> attach(session, attach);
      case Frame.FromConsumer frame -> fromConsumer(session, frame);
      case Frame.FromProducer frame when source instanceof ProducerBlockSource producer ->
          producer.handle(session, frame, () -> welcome(EpochContent.ALL, 0, 0));
      case Frame.FromProducer _ ->
          throw new ProtocolException("this stream has no use for a producer");
    }
  }

  /**
   * It allows for a weight for each sample, and for the names of classes and the marks of an epoch.
   */
  private long maxPayloadBytes(Session session) {
    if (source.samples().epochInfo().grows()) {
      return MAX_PAYLOAD_BYTES;
    }
    long marks =
        groups.member(session.id).flatMap(member -> member.group.content().length()).orElse(0)
            / Byte.SIZE;
    return Math.min(MAX_PAYLOAD_BYTES, SPARE_PAYLOAD_BYTES + marks + 5L * source.samples().size());
  }

  private void attach(Session session, Frame.Attach request) {
    if (session.stage != Session.Stage.GREETED) {
      throw new ProtocolException("it attached twice");
    }
    groups.attach(
        new GroupMember.Client(
            session.id,
            session.peer.pid(),
            session.connection::queue,
            session.connection::queuedBytes),
        request,
        Selection.of(session.payload.take()),
        session.seed,
        member -> {
          session.stage = Session.Stage.ATTACHED;
          hasHadConsumers = true;
          long firstPass = session.seed.map(Frame.Seed::firstPass).orElse(groups.firstPass());
          long mixSeed = settings.mixSeed(firstPass, request.group().rank());
          session.connection.queue(
              welcome(member.group.content(), request.batchSize(), mixSeed),
              source.pool().readOnly());
          source.samples().skipped.named().forEach(bad -> delivery.tell(member, bad));
        });
  }

  private Frame.Welcome welcome(EpochContent content, int batchSize, long mixSeed) {
    SourceSamples samples = source.samples();
    StreamInfo info =
        new StreamInfo(
            settings.seed(),
            groups.firstPass(),
            mixSeed,
            samples.indexed.map(IndexedSource::schema).orElse(RowSchema.NONE),
            gpus.isEmpty()
                ? StreamInfo.Device.HOST
                : source instanceof ProducerBlockSource producer && producer.writesOnGpu()
                    ? StreamInfo.Device.WRITTEN_ON_GPU
                    : StreamInfo.Device.UPLOADED,
            order instanceof ShardedOrder sharded
                ? Optional.of(sharded.shard(content))
                : Optional.empty(),
            samples.sources().stream().map(MixtureSource::name).toList());
    Pool pool = source.pool();
    return new Frame.Welcome(
        order.epochInfo(content, Math.max(1, batchSize)),
        order.sizeOf(content).skipped(),
        pool.fileBytes(),
        pool.layout(),
        info,
        settings.shown());
  }

  private void fromConsumer(Session session, Frame.FromConsumer request) {
    GroupMember member =
        groups.member(session.id).orElseThrow(() -> new ProtocolException("it has not attached"));
    ConsumerGroup group = member.group;
    switch (request) {
      case Frame.Begin begin -> group.begin(member, begin, BitSet.valueOf(session.payload.take()));
      case Frame.Select _ -> member.selection = Selection.of(session.payload.take());
      case Frame.Look look -> group.look(member, look);
      case Frame.Pick pick -> group.pick(member, pick);
      case Frame.Progress progress -> group.progress(member, progress);
      case Frame.End(boolean completed) -> group.end(member, completed);
      case Frame.Want want -> group.want(want);
      case Frame.Detach _ -> group.leave(member);
      case Frame.Retire _ -> {
        group.leave(member);
        if (groups.consumers().isEmpty()) {
          ending = "stream \"%s\" was left by its last consumer".formatted(name);
        }
      }
    }
    somebodyFinished |= group.hasHadItsEpochs();
  }

  /** Throws unless the session is in that stage, on a stream that may use GPUs. */
  private GpuSharing gpusFor(Session session, Session.Stage stage) {
    if (session.stage != stage || gpus.isEmpty()) {
      throw new ProtocolException("it asks for copies on a GPU out of turn");
    }
    session.stage = Session.Stage.IMPORTING;
    return gpus.get();
  }

  @Override
  public void dismissed(Session session) {
    GroupMember member = groups.member(session.id).orElseThrow();
    member.takeAll();
    member.group.leave(member);
  }

  @Override
  public void disconnected(Session session) {
    queries.forget(session);
    gpus.ifPresent(sharing -> sharing.disconnected(session));
    Optional<GroupMember> member = groups.member(session.id);
    if (member.isPresent()) {
      departures.accept(metrics.statusOf(member.get()));
      groups.disconnect(member.get());
    } else if (session.stage == Session.Stage.PRODUCING
        && source instanceof ProducerBlockSource producer) {
      producer.lost(session);
    }
  }

  Frame.Status status() {
    List<Frame.ConsumerStatus> consumers =
        groups.consumers().stream().map(metrics::statusOf).toList();
    return new Frame.Status(
        source.samples().epochInfo().samples(),
        delivery.preparedRows(),
        source.samples().skipped.count(),
        source.pool().reservedBytes(),
        settings.shown(),
        consumers,
        source.counters(),
        metrics.ofStream(),
        metrics.bottleneck());
  }

  @Override
  public void close() {
    metrics.close();
    gpus.ifPresent(GpuSharing::close);
    source.close();
  }
}
