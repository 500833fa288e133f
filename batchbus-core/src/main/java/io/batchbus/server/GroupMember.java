package io.batchbus.server;

import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.text.Printable;
import java.util.ArrayDeque;
import java.util.BitSet;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.UnaryOperator;

/** One connection's part in a {@link ConsumerGroup}: what it was offered, has taken, and holds. */
final class GroupMember {
  /** Where it is in the party's pass. */
  enum Turn {
    /**
     * It has not begun. It is sent its offers all the same, so that a crash leaves all ranks with
     * the same.
     */
    DUE,
    READING,
    /** It has ended it, or there is none. */
    DONE
  }

  private static final int MAX_UNANSWERED_HEARTBEATS = 100;

  final Session session;
  final Frame.Attach terms;
  final ConsumerGroup party;
  Turn turn = Turn.DONE;

  /** Whether it is between its own {@code Begin} and {@code End}. */
  boolean asking;

  boolean hasAsked;
  boolean busyElsewhere;
  long waitedNs;

  /** What it has had of the epoch that it asks for. */
  Optional<BitSet> had = Optional.empty();

  long leastPass;

  private final Deque<GroupOffer> open = new ArrayDeque<>();
  private final Map<Integer, GroupOffer> held = new HashMap<>();
  private int epoch;
  private long takenOffers;
  private long takenRows;
  private long takenRowsEver;
  private boolean owedMore;
  private long unansweredHeartbeats;

  GroupMember(Session session, Frame.Attach terms, ConsumerGroup party) {
    this.session = session;
    this.terms = terms;
    this.party = party;
  }

  boolean isConsuming() {
    return session.stage == Session.Stage.CONSUMING;
  }

  void ask(Frame.Begin request, Optional<BitSet> had) {
    if (turn == Turn.DUE && request.epoch() != epoch) {
      throw new ProtocolException("it miscounts its epochs");
    }
    owedMore |= turn != Turn.DUE;
    this.had = had;
    epoch = request.epoch();
    leastPass = request.leastPass();
    asking = true;
    hasAsked = true;
    takenRows = 0;
  }

  void startTurn() {
    turn = asking ? Turn.READING : Turn.DUE;
    epoch += asking ? 0 : 1;
    owedMore = true;
  }

  void tellSize(long samples, long owed) {
    session.connection.queue(new Frame.Sized(epoch, samples, owed));
  }

  void lend(GroupOffer loan, UnaryOperator<Frame.Offer> spelling) {
    loan.untaken++;
    loan.users++;
    open.add(loan);
    owedMore = loan.offer.remaining() > 0;
    session.connection.queue(spelling.apply(loan.frame(epoch)));
  }

  /** Tells it, once, that no more offers will come in this epoch. */
  void cutShort(String message) {
    if (owedMore) {
      owedMore = false;
      session.connection.queue(new Frame.FellBehind(epoch, message));
    }
  }

  /** Takes the client's count of all the offers that it took, and returns whether it has grown. */
  boolean took(long total) {
    long offers = total - takenOffers;
    if (offers < 0 || offers > open.size()) {
      throw new ProtocolException("it miscounts the blocks that it took");
    }
    unansweredHeartbeats = 0;
    takenOffers = total;
    for (int i = 0; i < offers; i++) {
      GroupOffer loan = open.remove();
      loan.untaken--;
      takenRows += loan.rows();
      takenRowsEver += loan.rows();
      held.put(loan.offer.block(), loan);
    }
    return offers > 0;
  }

  void takeAll() {
    took(takenOffers + open.size());
  }

  GroupOffer release(int block) {
    GroupOffer loan = held.remove(block);
    if (loan == null) {
      throw new ProtocolException("it released a block that it does not hold");
    }
    return loan;
  }

  List<Integer> heldBlocks() {
    return List.copyOf(held.keySet());
  }

  /** Ends its turn, and returns the loans that it will not take. */
  List<GroupOffer> decline() {
    List<GroupOffer> declined = List.copyOf(open);
    declined.forEach(loan -> loan.untaken--);
    open.clear();

    turn = Turn.DONE;
    return declined;
  }

  boolean hasUntaken() {
    return !open.isEmpty();
  }

  boolean mayBeWaiting() {
    return asking && open.isEmpty() && owedMore;
  }

  /**
   * Sends a heartbeat if it may be waiting. To one that is not reading its socket, heartbeats would
   * pile up and leave no room for the frame that says why the stream ended.
   */
  void reassure() {
    if (mayBeWaiting() && unansweredHeartbeats++ < MAX_UNANSWERED_HEARTBEATS) {
      session.connection.queue(new Frame.Heartbeat());
    }
  }

  /** A rank is offered the rows of its whole group. */
  double samplesTaken() {
    return Math.floor((double) takenRowsEver / terms.group().size());
  }

  /** Returns NaN if the epoch's length is unknown. */
  double epochProgress() {
    return asking ? Math.min(1, (double) takenRows / party.rowsOfPass()) : 0;
  }

  Frame.ConsumerStatus status(List<Frame.Figure> figures) {
    boolean started = takenRows > 0 || !open.isEmpty();
    return new Frame.ConsumerStatus(
        session.peer.pid(),
        Printable.of(terms.client()),
        terms.batchSize(),
        party.completedEpochs(),
        asking ? takenRows : 0,
        !asking ? "idle" : started ? "reading" : "waiting",
        figures);
  }
}
