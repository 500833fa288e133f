package io.batchbus.server;

import io.batchbus.planner.Planner;
import io.batchbus.planner.plan.Action;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Tells the planner what consumers and the supply did, and carries out what it decides. */
final class Dispatcher implements ConnectionLoop.Handler {
  private static final int MAX_CONSUMERS = 256;
  private static final int MAX_CLIENT_NAME = 32;
  private static final int MAX_QUEUED_OUTPUT_BYTES = 4 << 20;
  private static final long MAX_FIRST_PASS = 1L << 48;

  private final String name;
  private final StreamSettings settings;
  private final BlockSource supply;
  private final ConnectionLoop connections;
  private final Consumer<String> notices;
  private final Planner planner;
  private final Optional<GpuUploader> uploads;
  private final Map<Integer, ConsumerGroup> parties = new LinkedHashMap<>();
  private final Map<Integer, BlockSource.Prepared> contents = new HashMap<>();
  private final StreamMetrics metrics;
  private final QueryHandler queries;
  private final Consumer<Frame.ConsumerStatus> departures;
  private int unprepared;
  private long prepared;
  private long lastAttendedNs;
  private boolean somebodyFinished;
  private boolean hasHadConsumers;
  private @Nullable String ending;

  /** That of the latest consumer to find nobody else. */
  private Frame.Seed seed = new Frame.Seed(0, "");

  Dispatcher(
      String name,
      StreamSettings settings,
      BlockSource supply,
      ConnectionLoop connections,
      QueryHandler queries,
      Consumer<String> notices,
      Consumer<Frame.ConsumerStatus> departures) {
    this.departures = departures;
    metrics = new StreamMetrics(supply, settings.lockstep() || supply.epochInfo().sequential());
    this.name = name;
    this.settings = settings;
    this.supply = supply;
    this.connections = connections;
    this.queries = queries;
    this.notices = notices;
    planner = new Planner(supply.plan(), supply);
    uploads =
        settings.device().map(gpu -> new GpuUploader(gpu, supply, connections::wake, notices));
  }

  /** Handles everything that has happened. Throws if the stream must fail. */
  void step(long nowNs) {
    planner.setTime(nowNs);
    connections.read(nowNs, this);
    uploads.map(gpu -> gpu.poll(nowNs)).orElseGet(() -> supply.poll(nowNs)).forEach(this::record);
    planner.plan().forEach(this::carryOut);
    parties.values().forEach(party -> party.checkRanks(nowNs));
    queries.poll((session, match) -> compared(session, match, nowNs));
    endIfUnattended(nowNs);
    if (metrics.step(nowNs, unprepared > 0)) {
      metrics.read(prepared, preparingPids(), consumers());
    }
  }

  private Set<Long> preparingPids() {
    Set<Long> pids = new HashSet<>(Set.of(ProcessHandle.current().pid()));
    connections.sessions().stream()
        .filter(session -> session.stage == Session.Stage.PRODUCING)
        .forEach(session -> pids.add((long) session.peer.pid()));
    return pids;
  }

  /** Returns why the stream is over, if it is. */
  Optional<String> ending() {
    return Optional.ofNullable(ending);
  }

  void stop() {
    ending = "stream \"%s\" was stopped".formatted(name);
  }

  /** An outdated stream that nobody reads makes room at once: the next one may need its port. */
  private void compared(Session caller, SpecMatcher.Match match, long nowNs) {
    if (match.isSuperseded() && hasHadConsumers && consumers().isEmpty()) {
      ending = "stream \"%s\" has ended, since its source has changed".formatted(name);
      return;
    }
    if (match.differences().isEmpty()) {
      lastAttendedNs = nowNs; // The caller is about to attach.
    }
    caller.connection.queue(new Frame.Compared(match.differences()));
  }

  private void endIfUnattended(long nowNs) {
    Optional<Duration> timeout = settings.idleTimeout();
    if (!consumers().isEmpty()) {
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
          queries.listLabels(session, from, supply.epochInfo().identity());
      case Frame.Stop _ -> stop();
      case Frame.Import(String device) -> export(session, device);
      case Frame.Samples part -> session.addSamples(part, supply.maxBits());
      case Frame.Seed wanted -> session.seed = Optional.of(wanted);
      case Frame.Attach attach -> attach(session, attach);
      case Frame.FromProducer frame -> supply.handle(session, frame);
      case Frame.FromConsumer frame -> handle(memberOf(session), frame);
    }
  }

  private void handle(GroupMember member, Frame.FromConsumer request) {
    ConsumerGroup party = member.party;
    switch (request) {
      case Frame.Begin begin -> party.begin(member, begin, member.session.takeSamples());
      case Frame.Progress progress -> party.progress(member, progress);
      case Frame.End(boolean completed) -> party.end(member, completed);
      case Frame.Want want -> party.want(want);
      case Frame.Detach _ -> party.leave(member);
      case Frame.Retire _ -> {
        party.leave(member);
        if (consumers().isEmpty()) {
          ending = "stream \"%s\" was left by its last consumer".formatted(name);
        }
      }
    }
    somebodyFinished |= party.hasHadItsEpochs();
  }

  private void export(Session session, String device) {
    if (session.stage != Session.Stage.GREETED || uploads.isEmpty()) {
      throw new ProtocolException("it asks for a GPU's pool out of turn");
    }
    session.stage = Session.Stage.IMPORTING;
    uploads
        .get()
        .export(
            Printable.of(device),
            answer -> {
              if (connections.sessions().contains(session)) {
                session.connection.queue(answer);
              }
            });
  }

  /** Frees what the stream has on GPUs, and stops watching them. */
  void closeDevices() {
    metrics.close();
    uploads.ifPresent(GpuUploader::close);
  }

  private static GroupMember memberOf(Session session) {
    GroupMember member = session.member;
    if (member == null) {
      throw new ProtocolException("it has not attached");
    }
    return member;
  }

  @Override
  public void dismissed(GroupMember member) {
    member.takeAll();
    member.party.leave(member);
  }

  @Override
  public void disconnected(Session session) {
    queries.forget(session);
    GroupMember member = session.member;
    if (member != null) {
      departures.accept(member.status(metrics.of(member)));
    }
    if (member != null && member.party.disconnect(member)) {
      parties.remove(member.party.id);
    } else if (session.stage == Session.Stage.PRODUCING) {
      supply.lost(session);
    }
  }

  private void attach(Session session, Frame.Attach request) {
    Frame.Group group = request.group();
    if (session.stage != Session.Stage.GREETED) {
      throw new ProtocolException("it attached twice");
    }
    if (consumers().size() >= MAX_CONSUMERS || group.size() > MAX_CONSUMERS) {
      throw new ProtocolException(
          "the stream has its limit of %d consumers. Close some".formatted(MAX_CONSUMERS));
    }
    if (request.client().length() > MAX_CLIENT_NAME) {
      throw new ProtocolException("its name has over %d characters".formatted(MAX_CLIENT_NAME));
    }
    if (group.rank() >= group.size()) {
      throw new ProtocolException("its rank is outside its group");
    }
    if (session.seed.filter(wanted -> wanted.firstPass() >= MAX_FIRST_PASS).isPresent()) {
      throw new ProtocolException("its first pass is too high");
    }
    supply.check(request);
    ConsumerGroup party = partyFor(session, request);
    session.member = party.admit(session, request);
    hasHadConsumers = true;
    Optional<Frame.Seed> own = session.seed.filter(_ -> group.rank() == 0);
    if (own.isPresent() && party.rewind(own.get().firstPass())) {
      seed = own.get();
    }
    supply.welcome(session.connection, party.samples, this::withFirstPass);
    own.map(Frame.Seed::origin)
        .filter(origin -> !origin.isEmpty() && !origin.equals(seed.origin()))
        .ifPresent(origin -> session.connection.queue(seedNotice(origin)));
    party.advance();
  }

  private Frame.Welcome withFirstPass(Frame.Welcome welcome) {
    List<Frame.Setting> shown = new ArrayList<>(welcome.settings());
    shown.add(new Frame.Setting("first-pass", String.valueOf(seed.firstPass())));
    return new Frame.Welcome(
        welcome.epochInfo(), welcome.skipped(), welcome.fileBytes(), welcome.layout(), shown);
  }

  private static Frame.Warning seedNotice(String origin) {
    return new Frame.Warning(
        ("this job shares its batches with one that is seeded differently, so %s does not fix their"
                + " order or augmentation. For batches of its own, pass seed= to share() or load()")
            .formatted(Printable.of(origin)));
  }

  private ConsumerGroup partyFor(Session session, Frame.Attach request) {
    Subset subset = new Subset(session.takeSamples(), request.classes());
    for (ConsumerGroup party : parties.values()) {
      if (party.hasRoomFor(request.group())) {
        if (!party.subset.equals(subset)) {
          throw ProtocolException.refusal(
              "the ranks of a group have different subsets. Give all the same: the group divides it");
        }
        if (!termsOf(party.terms).equals(termsOf(request))) {
          throw ProtocolException.refusal(
              "rank %d has %s, and the others of its group have %s. Give all ranks the same options"
                  .formatted(request.group().rank(), termsOf(request), termsOf(party.terms)));
        }
        return party;
      }
    }
    ConsumerGroup party =
        new ConsumerGroup(
            session.id,
            request,
            subset,
            new ConsumerGroup.Setting(name, planner, settings, supply));
    parties.put(party.id, party);
    return party;
  }

  private static String termsOf(Frame.Attach request) {
    return "world size %d, batch size %s, %s"
        .formatted(
            request.group().size(),
            request.batchSize() == 0 ? "unset" : request.batchSize(),
            Printable.of(request.group().terms()));
  }

  private void record(BlockSource.Event event) {
    switch (event) {
      case BlockSource.Prepared content -> {
        unprepared--;
        prepared += content.rows();
        contents.put(content.order().block(), content);
        planner.prepared(content.order().block(), content.rows(), content.last());
      }
      case BlockSource.Skipped bad -> {
        notices.accept(bad.warning());
        for (GroupMember member : consumers()) {
          Optional<BitSet> subset = member.party.samples;
          if (subset.map(chosen -> chosen.get((int) bad.sample())).orElse(true)) {
            member.session.connection.queue(
                new Frame.Skipped(supply.missing(subset), bad.forConsumers()));
          }
        }
      }
      case BlockSource.Printed(Frame.Output output) ->
          consumers().stream()
              .filter(member -> member.asking)
              .map(member -> member.session.connection)
              .filter(connection -> connection.queuedBytes() < MAX_QUEUED_OUTPUT_BYTES)
              .forEach(connection -> connection.queue(output));
      case BlockSource.Rescanned(long number, int size) -> {
        planner.grow(size);
        parties.values().forEach(party -> party.rescanned(number));
      }
      case BlockSource.Ended(String reason) -> ending = "stream \"%s\" %s".formatted(name, reason);
    }
  }

  private void carryOut(Action action) {

    switch (action) {
      case Action.Continue _ -> connections.wake();
      case Action.Foresee(List<Long> samples) -> supply.foresee(samples);
      case Action.Prepare order -> {
        unprepared++;
        uploads.ifPresentOrElse(gpu -> gpu.submit(order), () -> supply.submit(order));
      }
      case Action.Offer offer ->
          party(offer.consumer()).offer(offer, Objects.requireNonNull(contents.get(offer.block())));
      case Action.LeftBehind(int consumer, boolean frozen) ->
          notices.accept(
              "%s %s. The others go on; it loses nothing, but shares less until it catches up"
                  .formatted(party(consumer), frozen ? "is frozen" : "held the others up"));
      case Action.FellBehind(int consumer) -> {
        String message =
            ("%s held stream \"%s\" up for too long, and has lost the rest of its epoch: a sequential"
                    + " source cannot give a batch twice. Start a new pass, or raise the producer's"
                    + " stall time-out")
                .formatted(party(consumer), name);
        notices.accept(message);
        party(consumer).cutPass(message);
      }
      case Action.Starved(int consumer) -> {
        String message =
            ("stream \"%s\" has no free memory: paused consumers hold all %s of it. Resume or end"
                    + " them, or serve with more --memory")
                .formatted(name, Units.bytes(supply.reservedBytes()));
        notices.accept(message);
        party(consumer).breakUp(new Frame.Closed(true, message));
      }
    }
  }

  private ConsumerGroup party(int id) {
    return Objects.requireNonNull(parties.get(id));
  }

  List<GroupMember> consumers() {
    List<GroupMember> consumers = new ArrayList<>();
    for (Session session : connections.sessions()) {
      if (session.member != null && session.member.isConsuming()) {
        consumers.add(session.member);
      }
    }
    return consumers;
  }

  Frame.Status status() {
    List<Frame.Counter> counters = supply.counters();
    return new Frame.Status(
        supply.epochInfo().samples(),
        prepared,
        supply.skipped(),
        supply.reservedBytes(),
        settings.shown(),
        consumers().stream().map(member -> member.status(metrics.of(member))).toList(),
        counters,
        metrics.ofStream(counters),
        metrics.bottleneck());
  }
}
