package io.batchbus.server.group;

import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Payload;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.protocol.Selection;
import io.batchbus.server.order.SampleOrder;
import io.batchbus.text.Printable;
import java.util.ArrayDeque;
import java.util.BitSet;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.IntSupplier;

/** One connection's part in a {@link ConsumerGroup}: what it was offered, has taken, and holds. */
public final class GroupMember {
  /** Where it is in the group's pass. */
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

  /** Its connection, which takes frames without waiting. */
  public record Client(int id, int pid, Consumer<Frame> output, IntSupplier queuedBytes) {}

  private static final int MAX_UNANSWERED_HEARTBEATS = 100;
  private static final int MAX_QUEUED_OUTPUT_BYTES = 4 << 20;

  public final Client client;
  final Frame.Attach request;
  public final ConsumerGroup group;
  Turn turn = Turn.DONE;

  /** False once it takes no more blocks. */
  public boolean isConsuming = true;

  /** Whether it is between its own {@code Begin} and {@code End}. */
  boolean asking;

  boolean hasAsked;

  /** Whether what it asks for has been compared with the group's pass. */
  boolean isChecked;

  boolean busyElsewhere;
  public long waitedNs;

  /** What it asks for, and the payload of that. */
  Frame.Begin begin = new Frame.Begin(0, 0, false, false);

  BitSet had = new BitSet();

  /** What it has chosen for the epochs that it asks for from now on. */
  public Selection selection;

  /** Present while it waits for the other ranks, and for a look for new samples. */
  Optional<Frame.Look> look = Optional.empty();

  /** All blocks that it has been offered are of earlier passes. */
  long nextPass;

  private final Deque<GroupOffer> open = new ArrayDeque<>();
  private final Map<Integer, GroupOffer> held = new HashMap<>();
  private int epoch;
  private long takenOffers;
  private long takenRows;
  private long takenRowsEver;
  private boolean owedMore;
  private long unansweredHeartbeats;

  GroupMember(Client client, Frame.Attach request, ConsumerGroup group) {
    this.client = client;
    this.request = request;
    this.group = group;
    selection = group.attachedWith;
  }

  public void send(Frame.Reply frame) {
    client.output.accept(frame);
  }

  /** Passes on what the user's loader printed, unless this client is not reading. */
  void show(Frame.Output output) {
    if (asking && client.queuedBytes.getAsInt() < MAX_QUEUED_OUTPUT_BYTES) {
      send(output);
    }
  }

  void ask(Frame.Begin begin, BitSet had) {
    if (turn == Turn.DUE && begin.epoch() != epoch) {
      throw new ProtocolException("it miscounts its epochs");
    }
    owedMore |= turn != Turn.DUE;
    this.had = had;
    epoch = begin.epoch();
    this.begin = begin;
    isChecked = false;
    asking = true;
    hasAsked = true;
    takenRows = 0;
  }

  void startTurn() {
    turn = asking ? Turn.READING : Turn.DUE;
    epoch += asking ? 0 : 1;
    owedMore = true;
  }

  public void send(byte[] payload, Frame.Reply frame) {
    Payload.partsOf(payload).forEach(this::send);
    send(frame);
  }

  void tellSize(Frame.EpochSize whole, long owed, byte[] marks) {
    send(marks, new Frame.Sized(epoch, whole, owed));
  }

  void offer(GroupOffer offer, SampleOrder order) {
    nextPass = Math.max(nextPass, offer.content.order().pass() + 1);
    offer.untaken++;
    offer.users++;
    open.add(offer);
    owedMore = offer.action.remaining() > 0;
    send(order.translate(offer.frame(epoch)));
  }

  /** Tells it, once, that no more offers will come in this epoch. */
  void cutShort(String message) {
    if (owedMore) {
      owedMore = false;
      send(new Frame.FellBehind(epoch, message));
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
      GroupOffer offer = open.remove();
      offer.untaken--;
      takenRows += offer.rows();
      takenRowsEver += offer.rows();
      held.put(offer.action.block(), offer);
    }
    return offers > 0;
  }

  public void takeAll() {
    took(takenOffers + open.size());
  }

  GroupOffer release(int block) {
    GroupOffer offer = held.remove(block);
    if (offer == null) {
      throw new ProtocolException("it released a block that it does not hold");
    }
    return offer;
  }

  List<Integer> heldBlocks() {
    return List.copyOf(held.keySet());
  }

  /** Ends its turn, and returns the offers that it will not take. */
  List<GroupOffer> decline() {
    List<GroupOffer> declined = List.copyOf(open);
    declined.forEach(offer -> offer.untaken--);
    open.clear();

    turn = Turn.DONE;
    return declined;
  }

  boolean hasUntaken() {
    return !open.isEmpty();
  }

  boolean mayBeWaiting() {
    return look.isPresent() || (asking && open.isEmpty() && owedMore);
  }

  /**
   * Sends a heartbeat if it may be waiting. To one that is not reading its socket, heartbeats would
   * pile up and leave no room for the frame that says why the stream ended.
   */
  public void sendHeartbeat() {
    if (mayBeWaiting() && unansweredHeartbeats++ < MAX_UNANSWERED_HEARTBEATS) {
      send(new Frame.Heartbeat());
    }
  }

  /** A rank is offered the rows of its whole group. */
  public double samplesTaken() {
    return Math.floor((double) takenRowsEver / request.group().size());
  }

  /** Returns NaN if the epoch's length is unknown. */
  public double epochProgress() {
    return asking ? Math.min(1, (double) takenRows / group.rowsOfPass()) : 0;
  }

  public Frame.ConsumerStatus status(List<Frame.Figure> figures) {
    boolean started = takenRows > 0 || !open.isEmpty();
    return new Frame.ConsumerStatus(
        client.pid,
        Printable.of(request.client()),
        request.batchSize(),
        group.completedEpochs(),
        asking ? takenRows : 0,
        !asking ? "idle" : started ? "reading" : "waiting",
        figures);
  }
}
