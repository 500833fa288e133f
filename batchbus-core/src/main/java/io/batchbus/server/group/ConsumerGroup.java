package io.batchbus.server.group;

import io.batchbus.planner.Planner;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Demand;
import io.batchbus.protocol.Frame;
import io.batchbus.server.order.SampleOrder;
import io.batchbus.server.source.BlockPreparer;
import io.batchbus.server.source.SourceEvent;
import io.batchbus.server.source.SourceSamples;
import io.batchbus.server.source.Subset;
import io.batchbus.spec.StreamSettings;
import io.batchbus.text.Printable;
import java.util.ArrayDeque;
import java.util.BitSet;
import java.util.Deque;
import java.util.List;
import java.util.NavigableMap;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * What the planner knows as one consumer: a single client, or all the ranks of a group.
 *
 * <p>Every member is offered the same blocks, and picks its own rows from them. To the planner, an
 * offer is taken when all have taken it, and released when all have released it. The members'
 * passes are matched by count: the next starts when each has ended this one.
 */
public final class ConsumerGroup {
  /** What all groups of a stream have in common. */
  record Context(
      String stream,
      StreamSettings settings,
      SharedPlanner shared,
      int recipe,
      SourceSamples source,
      SampleOrder order,
      BlockPreparer preparer) {}

  final int id;
  final Frame.Attach request;
  final Subset subset;

  /** The subset as of its latest pass. */
  public Optional<BitSet> samples;

  private final Planner planner;
  private final StreamSettings settings;
  private final Context context;
  private final NavigableMap<Integer, GroupMember> members = new TreeMap<>();
  private final Deque<GroupOffer> unsettled = new ArrayDeque<>();
  private final RankWatchdog watchdog;
  private int connections;
  private long firstNewPass;
  private int completedEpochs;
  private double rowsOfPass = Double.NaN;
  private boolean started;
  private boolean inPass;
  private boolean allCompleted;
  private Optional<BitSet> hadOfPass = Optional.empty();

  /** The look for new samples that its next pass waits for, and the latest that has ended. */
  private long awaitedRescan;

  private long endedRescan;

  private Frame.@Nullable Closed closed;

  ConsumerGroup(int id, Frame.Attach request, Subset subset, Context context) {
    this.id = id;
    this.request = request;
    this.subset = subset;
    this.context = context;
    planner = context.shared.planner;
    settings = context.settings;
    samples = context.source.resolve(subset);
    watchdog = new RankWatchdog(context, request.group().size(), members);
    completedEpochs = request.epochs();
    attach();
  }

  /** Returns the rows of one step of all its ranks. */
  int batchRows() {
    return (int)
        Math.min(
            (long) Math.max(1, request.batchSize()) * request.group().size(), Integer.MAX_VALUE);
  }

  private void attach() {
    planner.attach(id, context.recipe, batchRows(), request.joinsNow(), samples);
    if (request.group().size() > 1) {
      planner.countBadSamples(id);
    }
  }

  /** Before its first pass: starts the stream at that one, and returns true, if it is alone. */
  boolean rewind(long pass) {
    planner.disconnect(id);
    boolean isAlone = planner.rewind(pass);
    attach();
    if (isAlone) {
      context.shared.seen.clear();
      firstNewPass = 0;
    }
    return isAlone;
  }

  public void want(Frame.Want want) {
    if (closed == null) {
      planner.request(id, want.pass(), want.batch());
    }
  }

  boolean hasRoomFor(Frame.Group group) {
    return !started
        && closed == null
        && group.size() > 1
        && group.name().equals(request.group().name())
        && !members.containsKey(group.rank());
  }

  GroupMember admit(GroupMember.Client client, Frame.Attach own) {
    GroupMember member = new GroupMember(client, own, this);
    members.put(own.group().rank(), member);
    connections++;
    // In lockstep, or on several nodes, it must read the same pass as the others.
    if (!settings.lockstep() && settings.ranks().isEmpty()) {
      firstNewPass = Math.max(firstNewPass, context.shared.seen.firstNew(client.pid()));
    }
    return member;
  }

  int completedEpochs() {
    return completedEpochs;
  }

  double rowsOfPass() {
    return rowsOfPass;
  }

  public boolean hasHadItsEpochs() {
    return settings.epochs() > 0 && completedEpochs >= settings.epochs();
  }

  public void begin(GroupMember member, Frame.Begin begin, Optional<BitSet> had) {
    end(member, false); // A KeyboardInterrupt can lose that frame.
    member.ask(begin, had);
    watchdog.moved = true;
    if (member.turn == GroupMember.Turn.DUE) {
      member.turn = GroupMember.Turn.READING;
    }
    advance();
  }

  void rescanned(long number) {
    endedRescan = number;
    advance();
  }

  public void progress(GroupMember member, Frame.Progress progress) {
    watchdog.moved |= member.took(progress.taken());
    member.busyElsewhere = progress.busyElsewhere();
    member.waitedNs = progress.waitedNs();
    settle();
    progress.released().forEach(block -> giveBack(member.release(block)));
    planner.heard(id, members.values().stream().allMatch(rank -> rank.busyElsewhere));
  }

  public void end(GroupMember member, boolean completed) {
    member.asking = false;
    if (member.turn == GroupMember.Turn.READING) {
      allCompleted &= completed;
      endTurn(member);
      advance();
    }
  }

  /** The member takes no more blocks. It keeps those that it holds. */
  public void leave(GroupMember member) {
    boolean wasNeeded = inPass && (member.turn != GroupMember.Turn.DONE || !allCompleted);
    member.asking = false;
    member.isConsuming = false;
    endTurn(member);
    if (members.remove(member.request.group().rank(), member)) {
      if (members.isEmpty() || wasNeeded) {
        close(watchdog.whoLeft());
      }
      advance();
    }
  }

  /** Returns whether that was the group's last connection. */
  boolean disconnect(GroupMember member) {
    leave(member);
    member.heldBlocks().forEach(block -> giveBack(member.release(block)));
    if (--connections == 0) {
      planner.disconnect(id);
      context.order.forget(id);
    }
    return connections == 0;
  }

  void offer(Action.Offer action, SourceEvent.Prepared content) {
    GroupOffer offer = new GroupOffer(action, content);
    unsettled.add(offer);
    watchdog.moved = true;
    for (GroupMember member : members.values()) {
      if (member.turn != GroupMember.Turn.DONE) {
        member.offer(offer, context.order);
      }
    }
    settle();
  }

  /** Ends the pass after the offers that have been made. */
  void cutPass(String why) {
    members.values().stream()
        .filter(member -> member.turn != GroupMember.Turn.DONE)
        .forEach(member -> member.cutShort(why));
  }

  /** Ends all reading after the offers that have been made. */
  void close(Frame.Closed last) {
    if (closed == null) {
      closed = last;
      settle();
      planner.leave(id);
      advance();
    }
  }

  /** Fails the group if a rank has kept another waiting for too long. */
  void checkRanks(long nowNs) {
    if (request.group().size() > 1 && closed == null) {
      watchdog.check(nowNs, started, inPass).ifPresent(this::close);
    }
  }

  /** Ends and starts passes, and sends each member what is due to it. */
  void advance() {
    settle();
    if (closed == null && inPass && allAre(GroupMember.Turn.DONE)) {
      endPass();
    }
    if (closed == null && !inPass && members.values().stream().anyMatch(m -> m.asking)) {
      startPass();
    }
    for (GroupMember member : members.values()) {
      if (member.turn == GroupMember.Turn.READING && !member.had.equals(hadOfPass)) {
        close(
            watchdog.failure(
                List.of(member.request.group().rank()),
                "resumes at another place than the others. Load the same checkpoint on every rank"));
      }
      if (closed != null && member.isConsuming) {
        member.isConsuming = false;
        member.send(closed);
      }
    }
  }

  private boolean allAre(GroupMember.Turn turn) {
    return members.values().stream().allMatch(member -> member.turn == turn);
  }

  private void startPass() {
    if (members.size() < request.group().size()) {
      if (started) {
        close(watchdog.whoLeft());
      }
      return;
    }
    if (hasHadItsEpochs()) { // From a server that has died since.
      close(new Frame.Closed(false, settings.epochsServed(context.stream)));
      return;
    }
    boolean grows = context.order.epochInfo(Optional.empty()).grows();
    awaitedRescan = grows && awaitedRescan == 0 ? context.preparer.rescan() : awaitedRescan;
    if (endedRescan < awaitedRescan) {
      return;
    }
    awaitedRescan = 0;
    samples = grows ? context.source.resolve(subset) : samples;
    GroupMember first = members.values().stream().filter(m -> m.asking).findFirst().orElseThrow();
    hadOfPass = first.had;
    long leastPass =
        hadOfPass.isPresent() ? first.leastPass : Math.max(first.leastPass, firstNewPass);
    Demand demand =
        context.order.demand(
            new SampleOrder.Request(id, samples, hadOfPass, leastPass, request.batchSize()));
    planner.begin(id, demand);
    long whole = context.order.epochInfo(samples).samples().orElse(0);
    long wanted = demand.samples().map(some -> (long) some.cardinality()).orElse(whole);
    long owed = wanted - planner.dropped(wanted);
    rowsOfPass = owed == 0 ? Double.NaN : (double) owed;
    started = true;
    inPass = true;
    allCompleted = true;
    for (GroupMember member : members.values()) {
      member.startTurn();
      if (grows || hadOfPass.isPresent() || owed < wanted) {
        member.tellSize(whole, owed);
      }
    }
  }

  private void endPass() {
    inPass = false;
    planner.end(id, allCompleted);
    completedEpochs += allCompleted ? 1 : 0;
    if (hasHadItsEpochs()) {
      close(new Frame.Closed(false, settings.epochsServed(context.stream)));
    }
  }

  private void endTurn(GroupMember member) {
    if (member.turn != GroupMember.Turn.DONE) {
      context.shared.seen.record(member.client.pid(), member.nextPass);
    }
    watchdog.moved = true;
    List<GroupOffer> declined = member.decline();
    settle();
    declined.forEach(this::giveBack);
  }

  /** Tells the planner of the offers that all have taken, or that outlast the group. */
  private void settle() {
    while (!unsettled.isEmpty() && (unsettled.element().untaken == 0 || closed != null)) {
      GroupOffer offer = unsettled.remove();
      offer.settled = true;
      planner.took(id, 1);
      releaseIfUnused(offer);
    }
  }

  private void giveBack(GroupOffer offer) {
    offer.users--;
    releaseIfUnused(offer);
  }

  private void releaseIfUnused(GroupOffer offer) {
    if (offer.settled && offer.users == 0) {
      planner.release(id, offer.action.block());
    }
  }

  @Override
  public String toString() {
    return "the %s %s with pid %s"
        .formatted(
            Printable.of(request.client()),
            request.group().size() == 1 ? "consumer" : "group",
            members.values().stream()
                .map(member -> String.valueOf(member.client.pid()))
                .collect(Collectors.joining(", ")));
  }
}
