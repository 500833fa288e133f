package io.batchbus.server;

import io.batchbus.planner.Planner;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Demand;
import io.batchbus.protocol.Frame;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.BitSet;
import java.util.Deque;
import java.util.List;
import java.util.NavigableMap;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * What the planner knows as one consumer: a single client, or all the ranks of a group.
 *
 * <p>Every member is offered the same blocks, and picks its own rows from them. To the planner, an
 * offer is taken when all have taken it, and released when all have released it. The members'
 * passes are matched by count: the next starts when each has ended this one.
 */
final class ConsumerGroup {
  /** What all parties of a stream have in common. */
  record Setting(String stream, Planner planner, StreamSettings settings, BlockSource supply) {}

  /** A rank that has been reading may be validating, or saving a checkpoint. */
  private static final int STALL_TIMEOUTS_FOR_A_BUSY_RANK = 10;

  final int id;
  final Frame.Attach terms;
  final Subset subset;

  /** The subset as of its latest pass. */
  Optional<BitSet> samples;

  private final String stream;
  private final Planner planner;
  private final StreamSettings settings;
  private final BlockSource supply;
  private final NavigableMap<Integer, GroupMember> members = new TreeMap<>();
  private final Deque<GroupOffer> unsettled = new ArrayDeque<>();
  private int connections;
  private int completedEpochs;
  private double rowsOfPass = Double.NaN;
  private boolean started;
  private boolean inPass;
  private boolean allCompleted;
  private boolean moved;
  private long blockedSinceNs;
  private Optional<BitSet> hadOfPass = Optional.empty();

  /** The look for new samples that its next pass waits for, and the latest that has ended. */
  private long awaitedRescan;

  private long endedRescan;

  private Frame.@Nullable Closed farewell;

  ConsumerGroup(int id, Frame.Attach terms, Subset subset, Setting setting) {
    this.id = id;
    this.terms = terms;
    this.subset = subset;
    stream = setting.stream();
    planner = setting.planner();
    settings = setting.settings();
    supply = setting.supply();
    samples = subset.resolve(supply);
    completedEpochs = terms.epochs();
    attach();
  }

  private void attach() {
    long rows = (long) Math.max(1, terms.batchSize()) * terms.group().size();
    planner.attach(id, (int) Math.min(rows, Integer.MAX_VALUE), terms.joinsNow(), samples);
  }

  /** Before its first pass: starts the stream at that one, and returns true, if it is alone. */
  boolean rewind(long pass) {
    planner.disconnect(id);
    boolean isAlone = planner.rewind(pass);
    attach();
    return isAlone;
  }

  void want(Frame.Want request) {
    if (farewell == null) {
      planner.request(id, request.pass(), request.batch());
    }
  }

  boolean hasRoomFor(Frame.Group group) {
    return !started
        && farewell == null
        && group.size() > 1
        && group.name().equals(terms.group().name())
        && !members.containsKey(group.rank());
  }

  GroupMember admit(Session session, Frame.Attach request) {
    GroupMember member = new GroupMember(session, request, this);
    session.stage = Session.Stage.CONSUMING;
    members.put(request.group().rank(), member);
    connections++;
    return member;
  }

  int completedEpochs() {
    return completedEpochs;
  }

  double rowsOfPass() {
    return rowsOfPass;
  }

  boolean hasHadItsEpochs() {
    return settings.epochs() > 0 && completedEpochs >= settings.epochs();
  }

  void begin(GroupMember member, Frame.Begin request, Optional<BitSet> had) {
    end(member, false); // A KeyboardInterrupt can lose that frame.
    member.ask(request, had);
    moved = true;
    if (member.turn == GroupMember.Turn.DUE) {
      member.turn = GroupMember.Turn.READING;
    }
    advance();
  }

  void rescanned(long number) {
    endedRescan = number;
    advance();
  }

  void progress(GroupMember member, Frame.Progress progress) {
    moved |= member.took(progress.taken());
    member.busyElsewhere = progress.busyElsewhere();
    member.waitedNs = progress.waitedNs();
    settle();
    progress.released().forEach(block -> giveBack(member.release(block)));
    planner.heard(id, members.values().stream().allMatch(rank -> rank.busyElsewhere));
  }

  void end(GroupMember member, boolean completed) {
    member.asking = false;
    if (member.turn == GroupMember.Turn.READING) {
      allCompleted &= completed;
      endTurn(member);
      advance();
    }
  }

  /** The member takes no more blocks. It keeps those that it holds. */
  void leave(GroupMember member) {
    boolean wasNeeded = inPass && (member.turn != GroupMember.Turn.DONE || !allCompleted);
    member.asking = false;
    member.session.stage = Session.Stage.HOLDING;
    endTurn(member);
    if (members.remove(member.terms.group().rank(), member)) {
      if (members.isEmpty() || wasNeeded) {
        breakUp(whoLeft());
      }
      advance();
    }
  }

  /** Returns whether that was the party's last connection. */
  boolean disconnect(GroupMember member) {
    leave(member);
    member.heldBlocks().forEach(block -> giveBack(member.release(block)));
    if (--connections == 0) {
      planner.disconnect(id);
      supply.forget(id);
    }
    return connections == 0;
  }

  void offer(Action.Offer offer, BlockSource.Prepared content) {
    GroupOffer loan = new GroupOffer(offer, content);
    unsettled.add(loan);
    moved = true;
    for (GroupMember member : members.values()) {
      if (member.turn != GroupMember.Turn.DONE) {
        member.lend(loan, supply::spell);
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
  void breakUp(Frame.Closed last) {
    if (farewell == null) {
      farewell = last;
      settle();
      planner.leave(id);
      advance();
    }
  }

  /** Fails the group if a rank has kept another waiting for too long. */
  void checkRanks(long nowNs) {
    Optional<GroupMember> waiter =
        terms.group().size() == 1 || farewell != null
            ? Optional.empty()
            : members.values().stream().filter(GroupMember::mayBeWaiting).findFirst();
    List<Integer> late = waiter.map(this::ranksHoldingUp).orElse(List.of());
    if (late.isEmpty() || moved) {
      moved = false;
      blockedSinceNs = nowNs;
      return;
    }
    boolean busy = late.stream().map(members::get).allMatch(m -> m != null && m.hasAsked);
    Duration limit =
        settings.stallTimeout().multipliedBy(busy ? STALL_TIMEOUTS_FOR_A_BUSY_RANK : 1);
    if (waiter.orElseThrow().terms.group().timeoutMs() > 0) {
      limit = Duration.ofMillis(waiter.orElseThrow().terms.group().timeoutMs());
    }
    if (nowNs - blockedSinceNs >= limit.toNanos()) {
      breakUp(
          failure(
              late,
              "did not %s within %s. Every rank must make the same passes. To read on one rank alone,"
                      .formatted(started ? "read" : "attach", Units.seconds(limit))
                  + " pass distributed=False; if it is only slow, raise the timeout"));
    }
  }

  private List<Integer> ranksHoldingUp(GroupMember waiter) {
    if (!inPass) {
      return absentRanks();
    }
    return members.values().stream()
        .filter(m -> waiter.turn == GroupMember.Turn.DONE ? m.turn != waiter.turn : m.hasUntaken())
        .map(m -> m.terms.group().rank())
        .toList();
  }

  private List<Integer> absentRanks() {
    return IntStream.range(0, terms.group().size())
        .boxed()
        .filter(rank -> !members.containsKey(rank))
        .toList();
  }

  private Frame.Closed whoLeft() {
    return failure(absentRanks(), "closed or died before the others. See its own output");
  }

  private Frame.Closed failure(List<Integer> ranks, String what) {
    return new Frame.Closed(
        true,
        "on stream \"%s\", %s %s of a group of %d %s"
            .formatted(
                stream,
                ranks.size() == 1 ? "rank" : "ranks",
                ranks.stream().map(String::valueOf).collect(Collectors.joining(", ")),
                terms.group().size(),
                what));
  }

  /** Ends and starts passes, and sends each member what is due to it. */
  void advance() {
    settle();
    if (farewell == null && inPass && allAre(GroupMember.Turn.DONE)) {
      endPass();
    }
    if (farewell == null && !inPass && members.values().stream().anyMatch(m -> m.asking)) {
      startPass();
    }
    for (GroupMember member : members.values()) {
      if (member.turn == GroupMember.Turn.READING && !member.had.equals(hadOfPass)) {
        breakUp(
            failure(
                List.of(member.terms.group().rank()),
                "resumes at another place than the others. Load the same checkpoint on every rank"));
      }
      if (farewell != null && member.isConsuming()) {
        member.session.stage = Session.Stage.HOLDING;
        member.session.connection.queue(farewell);
      }
    }
  }

  private boolean allAre(GroupMember.Turn turn) {
    return members.values().stream().allMatch(member -> member.turn == turn);
  }

  private void startPass() {
    if (members.size() < terms.group().size()) {
      if (started) {
        breakUp(whoLeft());
      }
      return;
    }
    if (hasHadItsEpochs()) { // From a server that has died since.
      breakUp(new Frame.Closed(false, settings.epochsServed(stream)));
      return;
    }
    boolean grows = supply.epochInfo().grows();
    awaitedRescan = grows && awaitedRescan == 0 ? supply.rescan() : awaitedRescan;
    if (endedRescan < awaitedRescan) {
      return;
    }
    awaitedRescan = 0;
    samples = grows ? subset.resolve(supply) : samples;
    GroupMember first = members.values().stream().filter(m -> m.asking).findFirst().orElseThrow();
    hadOfPass = first.had;
    Demand demand =
        supply.demand(
            new BlockSource.Wish(id, samples, hadOfPass, first.leastPass, terms.batchSize()));
    planner.begin(id, demand);
    long whole = supply.epochInfo(samples).samples().orElse(0);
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
      breakUp(new Frame.Closed(false, settings.epochsServed(stream)));
    }
  }

  private void endTurn(GroupMember member) {
    moved = true;
    List<GroupOffer> declined = member.decline();
    settle();
    declined.forEach(this::giveBack);
  }

  /** Tells the planner of the offers that all have taken, or that outlast the party. */
  private void settle() {
    while (!unsettled.isEmpty() && (unsettled.element().untaken == 0 || farewell != null)) {
      GroupOffer loan = unsettled.remove();
      loan.settled = true;
      planner.took(id, 1);
      releaseIfUnused(loan);
    }
  }

  private void giveBack(GroupOffer loan) {
    loan.users--;
    releaseIfUnused(loan);
  }

  private void releaseIfUnused(GroupOffer loan) {
    if (loan.settled && loan.users == 0) {
      planner.release(id, loan.offer.block());
    }
  }

  @Override
  public String toString() {
    return "the %s %s with pid %s"
        .formatted(
            Printable.of(terms.client()),
            terms.group().size() == 1 ? "consumer" : "group",
            members.values().stream()
                .map(member -> String.valueOf(member.session.peer.pid()))
                .collect(Collectors.joining(", ")));
  }
}
