package io.batchbus.server;

import io.batchbus.BatchbusException;
import io.batchbus.planner.Action;
import io.batchbus.planner.Plan;
import io.batchbus.planner.Planner;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.PoolLayout;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.server.Session.Stage;
import io.batchbus.source.IndexedSource;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;

/** Tells the planner what consumers and workers did, and carries out what it decides. */
final class Dispatcher implements Switchboard.Handler {
  private static final int MAX_CONSUMERS = 256;
  private static final int MAX_CLIENT_NAME = 32;
  private static final long MAX_REPLAY_BYTES = 256 << 20;

  private final String name;
  private final IndexedSource source;
  private final StreamSettings settings;
  private final BlockPool pool;
  private final Workers workers;
  private final Switchboard switchboard;
  private final Consumer<String> notices;
  private final Planner planner;
  private final SkippedSamples skipped;
  private final int[] rowsInBlock;
  private long prepared;
  private long lastAttendedNs;
  private boolean somebodyFinished;
  private boolean stopRequested;

  Dispatcher(
      String name,
      IndexedSource source,
      StreamSettings settings,
      BlockPool pool,
      Workers workers,
      Switchboard switchboard,
      Consumer<String> notices) {
    this.name = name;
    this.source = source;
    this.settings = settings;
    this.pool = pool;
    this.workers = workers;
    this.switchboard = switchboard;
    this.notices = notices;
    planner = new Planner(plan(source, pool.layout(), settings), pool::reserve);
    skipped = new SkippedSamples(source, settings.maxSkipped());
    rowsInBlock = new int[pool.layout().blocks()];
  }

  private static Plan plan(IndexedSource source, PoolLayout layout, StreamSettings settings) {
    Plan.Passes inOrder = source.augments() ? Plan.Passes.ORDERED : Plan.Passes.IDENTICAL;
    return new Plan(
        source.size(),
        layout.rowsPerBlock(),
        settings.shuffled() ? Plan.Passes.SHUFFLED : inOrder,
        settings.seed(),
        settings.rewinds(),
        layout.blocks(),
        Math.ceilDiv(settings.threads(), layout.rowsPerBlock()) + 1,
        (int) Math.min(layout.blocks() / 4, MAX_REPLAY_BYTES / layout.blockBytes()),
        settings.bufferBatches(),
        settings.joinWindow(),
        settings.stallTimeout().toNanos());
  }

  /** Handles everything that has happened. Throws if the stream must fail. */
  void step(long nowNs) {
    planner.setTime(nowNs);
    switchboard.read(nowNs, this);
    for (Workers.Outcome outcome; (outcome = workers.nextOutcome()) != null; ) {
      record(outcome);
    }
    planner.plan().forEach(this::carryOut);
  }

  /** Returns why the stream is over, if it is. */
  Optional<String> ending(long nowNs) {
    if (stopRequested) {
      return Optional.of(stopped());
    }
    if (!consumers().isEmpty()) {
      lastAttendedNs = nowNs;
      return Optional.empty();
    }
    if (somebodyFinished) {
      return Optional.of(epochsServed());
    }
    return settings
        .idleTimeout()
        .filter(timeout -> nowNs - lastAttendedNs >= timeout.toNanos())
        .map(
            timeout ->
                "stream \"%s\" had no consumer for %s".formatted(name, Units.seconds(timeout)));
  }

  String stopped() {
    return "stream \"%s\" was stopped".formatted(name);
  }

  @Override
  public void handle(Session session, Frame.Request request) {
    switch (request) {
      case Frame.Hello _ -> throw new ProtocolException("it said hello twice");
      case Frame.Describe _ -> session.connection.queue(status());
      case Frame.Stop _ -> stopRequested = true;
      case Frame.Attach attach -> attach(session, attach);
      case Frame.Detach _ -> leave(session);
      // A KeyboardInterrupt can lose a frame, so these three put up with a missing predecessor.
      case Frame.Begin(int epoch) -> {
        end(session, false);
        // One that has had its last epoch learns that from the frame which is waiting for it.
        if (session.stage != Stage.HOLDING) {
          planner.begin(session.id);
          session.began(epoch);
        }
      }
      case Frame.Progress(long taken, List<Integer> released) -> {
        planner.took(session.id, session.took(taken));
        released.forEach(block -> planner.release(session.id, block));
      }
      case Frame.End(boolean completed) -> end(session, completed);
    }
  }

  @Override
  public void dismissed(Session session) {
    if (session.isReading()) {
      planner.took(session.id, session.openOffers());
    }
    planner.leave(session.id);
  }

  @Override
  public void disconnected(Session session) {
    if (session.attached) {
      planner.disconnect(session.id);
    }
  }

  private void attach(Session session, Frame.Attach request) {
    if (consumers().size() >= MAX_CONSUMERS) {
      throw new ProtocolException(
          "the stream has its limit of %d consumers. Close some".formatted(MAX_CONSUMERS));
    }
    if (request.client().length() > MAX_CLIENT_NAME) {
      throw new ProtocolException("its name has over %d characters".formatted(MAX_CLIENT_NAME));
    }
    planner.attach(session.id, request.batchSize(), request.joinsNow());
    session.attached = true;
    session.stage = Stage.CONSUMING;
    session.client = Printable.of(request.client());
    session.batchSize = request.batchSize();
    session.connection.queue(
        new Frame.Welcome(source.size(), skipped.count(), pool.layout()), pool.readOnly());
    skipped.named().forEach(session.connection::queue);
  }

  private void end(Session session, boolean completed) {
    if (!session.isReading()) {
      return;
    }
    planner.end(session.id, completed);
    session.ended(completed);
    if (settings.epochs() > 0 && session.completedEpochs == settings.epochs()) {
      somebodyFinished = true;
      leave(session);
      session.connection.queue(new Frame.Closed(false, epochsServed()));
    }
  }

  private void leave(Session session) {
    planner.leave(session.id);
    session.stage = Stage.HOLDING;
  }

  private String epochsServed() {
    return "stream \"%s\" has served its %s (--epochs)"
        .formatted(name, Units.count(settings.epochs(), "epoch"));
  }

  private void record(Workers.Outcome outcome) {
    switch (outcome) {
      case Workers.Outcome.Prepared(int block, int rows) -> {
        prepared += rows;
        rowsInBlock[block] = rows;
        planner.prepared(block);
      }
      case Workers.Outcome.Bad(long sample, String reason) -> {
        notices.accept(skipped.add(sample, reason));
        consumers().forEach(consumer -> consumer.connection.queue(skipped.latest()));
      }
      case Workers.Outcome.Crashed(Throwable cause) ->
          throw cause instanceof BatchbusException known
              ? known
              : new IllegalStateException("a worker crashed: " + cause, cause);
    }
  }

  private void carryOut(Action action) {
    switch (action) {
      case Action.Prepare order -> workers.submit(order);
      case Action.Offer(int consumer, int block, long remaining, boolean viewable) ->
          switchboard.session(consumer).offer(block, rowsInBlock[block], remaining, viewable);
      case Action.LeftBehind(int consumer, boolean frozen) ->
          notices.accept(
              "%s %s. The others go on; it loses nothing, but shares less until it catches up"
                  .formatted(
                      switchboard.session(consumer),
                      frozen
                          ? "is frozen"
                          : "held the others up for " + Units.seconds(settings.stallTimeout())));
      case Action.Starved(int consumer) -> {
        String message =
            ("stream \"%s\" has no free memory: paused consumers hold all %s of it. Resume or end"
                    + " them, or serve with more --memory")
                .formatted(name, Units.bytes(pool.reservedBytes()));
        Session session = switchboard.session(consumer);
        notices.accept(message);
        leave(session);
        session.connection.queue(new Frame.Closed(true, message));
      }
    }
  }

  List<Session> consumers() {
    return switchboard.sessions().stream()
        .filter(session -> session.stage == Stage.CONSUMING)
        .toList();
  }

  Frame.Status status() {
    return new Frame.Status(
        source.size(),
        prepared,
        skipped.count(),
        pool.reservedBytes(),
        settings.shown(),
        consumers().stream().map(Session::status).toList());
  }
}
