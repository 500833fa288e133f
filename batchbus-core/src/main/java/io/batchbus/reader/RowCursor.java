package io.batchbus.reader;

import io.batchbus.BatchbusException;
import io.batchbus.FellBehindException;
import io.batchbus.batch.EncodedBatch;
import io.batchbus.batch.Node;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Payload;
import io.batchbus.protocol.Selection;
import io.batchbus.protocol.ServerLink;
import io.batchbus.text.Printable;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;

/** Walks through the rows of an epoch's offers, so that any batch size can be cut from them. */
final class RowCursor {
  private static final System.Logger LOG = System.getLogger("io.batchbus");

  /** What is left of a sequential source until its end has come. */
  private static final long UNKNOWN = Long.MAX_VALUE / 2;

  /** Whether each of the producer's batches counts as one row. */
  final boolean whole;

  /** Whether the stream is one node's part of a job. */
  private final boolean isOfNode;

  private final ServerLink link;
  private final Leases leases;
  private final MappedPool pool;
  private final Frame.Welcome welcome;
  private final FieldSelection selection;
  private final Optional<Node> table;
  private volatile long skipped;
  private final Selection attachedWith;
  private final Payload payload = new Payload();

  /** Frames of the next epoch, which another rank has begun. */
  private final Deque<Frame.Reply> early = new ArrayDeque<>();

  /** The selection that the server has. */
  private Selection sent;

  private Optional<Frame.EpochSize> nextSize = Optional.empty();
  private int epoch;
  private boolean reading;
  private final Deque<RowSlice> open = new ArrayDeque<>();
  private ReaderState readerState = new ReaderState();
  private volatile OptionalLong samples;
  private boolean isSized;
  private long rowsLeft;
  private long rowsSeen;

  RowCursor(
      ServerLink link,
      Leases leases,
      MappedPool pool,
      Frame.Welcome welcome,
      FieldSelection selection,
      boolean whole,
      Selection attachedWith) {
    this.attachedWith = attachedWith;
    sent = attachedWith;
    this.link = link;
    this.leases = leases;
    this.pool = pool;
    this.welcome = welcome;
    this.selection = selection;
    this.whole = whole;
    isOfNode = welcome.info().shard().isPresent();
    table = pool.table().map(selection::pick);
    skipped = welcome.skipped();
    samples = welcome.epochInfo().samples();
  }

  /** Returns the samples of a whole epoch, bad ones too. */
  OptionalLong samples() {
    return samples;
  }

  /** Returns how many bad samples are known. */
  long skipped() {
    return skipped;
  }

  /** Returns the most rows that this epoch can still give. */
  long rowsLeft() {
    return rowsLeft;
  }

  void begin(ReaderState place) {
    readerState = place;
    reading = true;
    rowsSeen = 0;
    leases.activity.reading = true;
    Frame.Begin begin = place.begin(++epoch, isOfNode);
    Selection wanted = place.selection.orElse(attachedWith);
    if (!wanted.equals(sent)) {
      sent = wanted;
      link.send(wanted.toBytes(), new Frame.Select());
    }
    link.send(place.had(), begin);
    rowsLeft = UNKNOWN;
    for (isSized = !welcome.epochInfo().isNumbered(); !isSized; ) {
      handle(receive());
    }
  }

  /** Epochs have that size: from now on, or from the end of the one that is under way. */
  void expect(Frame.EpochSize size, boolean isLater) {
    nextSize = Optional.of(size).filter(_ -> isLater);
    if (!isLater) {
      resize(size);
    }
  }

  private void resize(Frame.EpochSize size) {
    samples = OptionalLong.of(size.samples());
    skipped = size.skipped();
  }

  boolean isReading() {
    return reading;
  }

  /** Sends a request between two epochs, and returns its answer. */
  <T extends Frame.Reply> T ask(Frame.FromConsumer request, Class<T> answer) {
    link.send(request);
    while (true) {
      Frame.Reply reply = link.receive();
      switch (reply) {
        case Frame.Offer offer when offer.epoch() > epoch -> early.add(offer);
        case Frame.Sized size when size.epoch() > epoch -> {
          early.addAll(Payload.partsOf(payload.take()));
          early.add(size);
        }
        case Frame.Offer _, Frame.FellBehind _ -> {}
        default -> {
          if (answer.isInstance(reply)) {
            return answer.cast(reply);
          }
          handle(reply);
        }
      }
    }
  }

  /** Returns the payload of the latest answer. */
  byte[] takePayload() {
    return payload.take();
  }

  private long rowsOf(long samples) {
    return whole && samples > 0 ? welcome.epochInfo().batchesOf(samples) : samples;
  }

  /** Ends the epoch, unless it has ended. */
  void end(boolean completed) {
    if (reading) {
      reading = false;
      rowsLeft = 0;
      leases.activity.reading = false;
      leases.release(List.copyOf(open));
      open.clear();
      leases.report();
      link.send(new Frame.End(completed));
      nextSize.ifPresent(size -> expect(size, false));
    }
  }

  /** Tells, without waiting, whether a sequential source's epoch has no more rows. */
  boolean isAtItsEnd() {
    try {
      for (Frame.Reply reply; open.isEmpty() && rowsLeft > 0 && (reply = link.poll()) != null; ) {
        handle(reply);
      }
      return rowsLeft == 0;
    } catch (BatchbusException e) {
      return false;
    }
  }

  /** Returns up to that many rows, and waits for them if need be; null at the end of the epoch. */
  @Nullable RowSlice next(int wanted) {
    while (open.isEmpty()) {
      if (rowsLeft == 0) {
        return null;
      }
      handle(receive());
    }
    RowSlice slice = open.remove();
    if (slice.rows() > wanted) {
      open.addFirst(slice.cut(wanted, slice.rows()));
      slice = leases.share(slice.cut(0, wanted));
    }
    rowsLeft -= slice.rows();
    return slice;
  }

  private Frame.Reply receive() {
    Frame.Reply reply = early.isEmpty() ? link.poll() : early.remove();
    if (reply == null) {
      leases.report();
      long sinceNs = System.nanoTime();
      reply = link.receive();
      leases.waited(System.nanoTime() - sinceNs);
    }
    return reply;
  }

  private void handle(Frame.Reply reply) {
    switch (reply) {
      case Frame.Offer offer when offer.epoch() == epoch -> take(offer);
      case Frame.FellBehind news when news.epoch() == epoch ->
          throw new FellBehindException(news.message());
      case Frame.Part part -> payload.add(part);
      case Frame.Sized size when size.epoch() == epoch && reading -> {
        isSized = true;
        resize(size.whole());
        rowsLeft = rowsOf(size.owed());
        readerState.takeMarks(payload.take());
      }
      case Frame.Sized _ -> payload.take();
      case Frame.Skipped(long total, String message) -> {
        skipped = total;
        if (!message.isEmpty()) {
          LOG.log(System.Logger.Level.WARNING, message);
        }
      }
      case Frame.Warning(String message) -> LOG.log(System.Logger.Level.WARNING, message);
      case Frame.Output(_, String text) -> LOG.log(System.Logger.Level.INFO, text);
      default -> {}
    }
  }

  private void take(Frame.Offer offer) {
    boolean sequential = welcome.epochInfo().sequential();
    leases.take(offer.block());
    try {
      for (RowSlice slice :
          sequential && offer.remaining() == 0 ? List.<RowSlice>of() : slicesOf(offer)) {
        // If memory is short, the next offer may need this very block.
        open.add(offer.viewable() ? leases.share(slice) : slice.privateCopy(whole));
      }
    } finally {
      leases.release(offer.block());
    }
    long later = sequential && offer.remaining() > 0 ? UNKNOWN : rowsOf(offer.remaining());
    rowsLeft = later + open.stream().mapToInt(RowSlice::rows).sum();
    readerState.sawPass(offer.pass());
    readerState.mark(offer.samples().subList(offer.picks().size(), offer.samples().size()));
    rowsSeen += offer.rows();
    leases.activity.saw(rowsSeen);
  }

  /** Returns a slice for each run of neighbouring rows that are all padding, or none. */
  private List<RowSlice> slicesOf(Frame.Offer offer) {
    RowSlice all = blockOf(offer);
    if (welcome.epochInfo().sequential()) {
      return all.rows() == 0 ? List.of() : List.of(all);
    }
    if (whole) {
      return List.of(
          new RowSlice(all.block(), all.content(), 0, 1, all.batchRows(), offer.samples(), false));
    }
    List<Integer> picks = offer.picks();
    List<Integer> padding = offer.padding();
    List<RowSlice> slices = new ArrayList<>();
    int from = 0;
    for (int to = 1; to <= picks.size(); to++) {
      if (to == picks.size()
          || picks.get(to) != picks.get(to - 1) + 1
          || padding.contains(picks.get(to)) != padding.contains(picks.get(from))) {
        slices.add(
            new RowSlice(
                all.block(),
                all.content(),
                all.start() + picks.get(from),
                to - from,
                0,
                offer.samples().subList(from, to),
                padding.contains(picks.get(from))));
        from = to;
      }
    }
    return slices;
  }

  private RowSlice blockOf(Frame.Offer offer) {
    if (table.isPresent()) {
      long start = (long) offer.block() * welcome.layout().rowsPerBlock();
      return new RowSlice(offer.block(), table.get(), start, offer.rows(), 0, List.of(), false);
    }
    EncodedBatch encoded = pool.encodedAt(offer.offset());
    if (!whole && !encoded.whyNotRows().isEmpty()) {
      throw new BatchbusException(
          "this stream's batches cannot be cut to a batch size: %s. Set none to get whole batches"
              .formatted(Printable.of(encoded.whyNotRows())));
    }
    return new RowSlice(
        offer.block(),
        selection.pick(encoded.root()),
        0,
        whole ? 1 : encoded.rows(),
        encoded.rows(),
        List.of(),
        false);
  }
}
