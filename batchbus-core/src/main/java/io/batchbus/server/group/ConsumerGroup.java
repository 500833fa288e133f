package io.batchbus.server.group;

import io.batchbus.planner.Planner;
import io.batchbus.planner.draw.DrawnEpoch;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Demand;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.protocol.Selection;
import io.batchbus.server.order.SampleOrder;
import io.batchbus.server.source.BlockPreparer;
import io.batchbus.server.source.EpochContent;
import io.batchbus.server.source.SourceEvent;
import io.batchbus.server.source.SourceSamples;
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
  final Selection attachedWith;

  private final GroupSelection selection;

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
  private BitSet hadOfPass = new BitSet();

  private Frame.@Nullable Closed closed;

  ConsumerGroup(int id, Frame.Attach request, Selection first, Context context) {
    this.id = id;
    this.request = request;
    attachedWith = first;
    this.context = context;
    planner = context.shared.planner;
    settings = context.settings;
    selection = new GroupSelection(context, first, request.mixing());
    watchdog = new RankWatchdog(context, request.group().size(), members);
    completedEpochs = request.epochs();
    attach();
  }

  /** Returns what its latest pass holds. */
  public EpochContent content() {
    return selection.content();
  }

  /** Returns the rows of one step of all its ranks. */
  int batchRows() {
    return (int)
        Math.min(
            (long) Math.max(1, request.batchSize()) * request.group().size(), Integer.MAX_VALUE);
  }

  private void attach() {
    planner.attach(id, context.recipe, batchRows(), request.joinsNow(), content().subset());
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

  public void begin(GroupMember member, Frame.Begin begin, BitSet had) {
    end(member, false); // A KeyboardInterrupt can lose that frame.
    member.ask(begin, had);
    watchdog.moved = true;
    if (member.turn == GroupMember.Turn.DUE) {
      member.turn = GroupMember.Turn.READING;
    }
    advance();
  }

  public void look(GroupMember member, Frame.Look look) {
    end(member, false);
    member.look = Optional.of(look);
    member.hasAsked = true;
    watchdog.moved = true;
    advance();
  }

  public void pick(GroupMember member, Frame.Pick pick) {
    selection.pick(member, pick, attachedWith);
  }

  void rescanned(long number) {
    selection.rescanned(number);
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
    member.look = Optional.empty();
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
    if (closed == null && members.values().stream().anyMatch(m -> m.look.isPresent())) {
      answerLooks();
    }
    for (GroupMember member : members.values()) {
      if (member.turn == GroupMember.Turn.READING && !member.isChecked) {
        member.isChecked = true;
        requireAgreement(member);
      }
    }
    for (GroupMember member : members.values()) {
      if (closed != null && member.isConsuming) {
        member.isConsuming = false;
        member.send(closed);
      }
    }
  }

  private void requireAgreement(GroupMember member) {
    List<Integer> rank = List.of(member.request.group().rank());
    if (!selection.is(member.selection)) {
      close(
          watchdog.failure(
              rank,
              "has another subset or other weights than the others. Set the same on every rank, such as rank 0's"));
    } else if (!member.had.equals(hadOfPass)) {
      close(
          watchdog.failure(
              rank,
              "resumes at another place than the others. Load the same checkpoint on every rank"));
    }
  }

  /** Fails the group if a rank has left that the others now need. */
  private boolean hasAllRanks() {
    boolean hasAll = members.size() == request.group().size();
    if (!hasAll && started) {
      close(watchdog.whoLeft());
    }
    return hasAll;
  }

  /** All ranks get one answer, so that their triggers fire alike. */
  private void answerLooks() {
    if (!hasAllRanks() || members.values().stream().anyMatch(m -> m.look.isEmpty())) {
      return;
    }
    int triggerEnd = members.firstEntry().getValue().look.orElseThrow().triggerEnd();
    if (triggerEnd > 0 || selection.awaitRescan()) {
      started = true;
      for (GroupMember member : members.values()) {
        member.look = Optional.empty();
        member.send(
            new Frame.Looked(context.source.size(), context.source.unordered(), triggerEnd));
      }
    }
  }

  private boolean allAre(GroupMember.Turn turn) {
    return members.values().stream().allMatch(member -> member.turn == turn);
  }

  private void startPass() {
    if (!hasAllRanks()) {
      return;
    }
    if (hasHadItsEpochs()) { // From a server that has died since.
      close(new Frame.Closed(false, settings.epochsServed(context.stream)));
      return;
    }
    if (!selection.awaitRescan()) {
      return;
    }
    GroupMember first = members.values().stream().filter(m -> m.asking).findFirst().orElseThrow();
    Demand demand;
    try {
      demand = demandOf(first);
    } catch (ProtocolException e) { // After a rescan, no client's frame is being handled.
      close(new Frame.Closed(true, String.valueOf(e.getMessage())));
      return;
    }
    hadOfPass = first.had;
    Frame.EpochSize whole = context.order.sizeOf(content());
    long wanted = demand.rows(whole.samples());
    long owed = wanted - planner.dropped(wanted);
    byte[] marks = demand.drawn().map(DrawnEpoch::marks).orElseGet(BitSet::new).toByteArray();
    planner.begin(id, demand);
    rowsOfPass = owed == 0 ? Double.NaN : (double) owed;
    started = true;
    inPass = true;
    allCompleted = true;
    for (GroupMember member : members.values()) {
      member.startTurn();
      if (context.source.epochInfo().isNumbered()) {
        member.tellSize(whole, owed, marks);
      }
    }
  }

  private Demand demandOf(GroupMember first) {
    if (selection.update(first.selection)) {
      planner.select(id, content().subset());
    }
    Frame.Begin asked = first.begin;
    long leastPass = Math.max(asked.leastPass(), asked.resumes() ? 0 : firstNewPass);
    Frame.Begin begin =
        new Frame.Begin(asked.epoch(), leastPass, asked.hasMarks(), asked.resumes());
    return context.order.demand(
        new SampleOrder.Request(id, content(), first.had, begin, request.batchSize()));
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
