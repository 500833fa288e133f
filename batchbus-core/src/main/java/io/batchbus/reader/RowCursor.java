package io.batchbus.reader;

import io.batchbus.BatchbusException;
import io.batchbus.FellBehindException;
import io.batchbus.parcel.Node;
import io.batchbus.parcel.Parcel;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Outline;
import io.batchbus.protocol.ServerLink;
import io.batchbus.text.Printable;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** Walks through the rows of an epoch's offers, so that any batch size can be cut from them. */
final class RowCursor {
  private static final System.Logger LOG = System.getLogger("io.batchbus");

  /** What is left of a sequential source until its end has come. */
  private static final long UNKNOWN = Long.MAX_VALUE / 2;

  /** Whether each of the producer's batches counts as one row. */
  final boolean whole;

  private final ServerLink link;
  private final Leases leases;
  private final MappedPool pool;
  private final Frame.Welcome welcome;
  private final Selection selection;
  private final Optional<Node> table;
  private volatile long skipped;
  private int epoch;
  private boolean reading;
  private @Nullable Piece open;
  private long rowsLeft;
  private long rowsSeen;

  RowCursor(
      ServerLink link,
      Leases leases,
      MappedPool pool,
      Frame.Welcome welcome,
      Selection selection,
      boolean whole) {
    this.link = link;
    this.leases = leases;
    this.pool = pool;
    this.welcome = welcome;
    this.selection = selection;
    this.whole = whole;
    table = pool.table().map(selection::pick);
    skipped = welcome.skipped();
  }

  /** Returns how many bad samples are known. */
  long skipped() {
    return skipped;
  }

  /** Returns the most rows that this epoch can still give. */
  long rowsLeft() {
    return rowsLeft;
  }

  void begin() {
    reading = true;
    rowsSeen = 0;
    Outline outline = welcome.outline();
    rowsLeft = outline.sequential() ? UNKNOWN : outline.samples().orElseThrow();
    leases.activity.reading = true;
    link.send(new Frame.Begin(++epoch));
  }

  /** Ends the epoch, unless it has ended. */
  void end(boolean completed) {
    if (reading) {
      reading = false;
      rowsLeft = 0;
      leases.activity.reading = false;
      if (open != null) {
        leases.release(List.of(open));
        open = null;
      }
      leases.report();
      link.send(new Frame.End(completed));
    }
  }

  /** Tells, without waiting, whether a sequential source's epoch has no more rows. */
  boolean isAtItsEnd() {
    try {
      for (Frame.Reply reply; open == null && rowsLeft > 0 && (reply = link.poll()) != null; ) {
        handle(reply);
      }
      return rowsLeft == 0;
    } catch (BatchbusException e) {
      return false;
    }
  }

  /** Returns up to that many rows, and waits for them if need be; null at the end of the epoch. */
  @Nullable Piece next(int wanted) {
    while (open == null) {
      if (rowsLeft == 0) {
        return null;
      }
      Frame.Reply reply = link.poll();
      if (reply == null) {
        leases.report();
        reply = link.receive();
      }
      handle(reply);
    }
    Piece piece = open;
    open = null;
    if (piece.rows() > wanted) {
      open = piece.cut(wanted, piece.rows());
      piece = leases.share(piece.cut(0, wanted));
    }
    rowsLeft -= piece.rows();
    return piece;
  }

  private void handle(Frame.Reply reply) {
    switch (reply) {
      case Frame.Offer offer when offer.epoch() == epoch -> take(offer);
      case Frame.FellBehind news when news.epoch() == epoch ->
          throw new FellBehindException(news.message());
      case Frame.Skipped(long total, String message) -> {
        skipped = Math.max(skipped, total);
        if (!message.isEmpty()) {
          LOG.log(System.Logger.Level.WARNING, message);
        }
      }
      default -> {}
    }
  }

  private void take(Frame.Offer offer) {
    boolean sequential = welcome.outline().sequential();
    leases.take(offer.block());
    try {
      Piece piece = sequential && offer.remaining() == 0 ? null : pieceOf(offer);
      if (piece != null && piece.rows() > 0) {
        // If memory is short, the next offer may need this very block.
        open = offer.viewable() ? leases.share(piece) : piece.privateCopy(whole);
      }
    } finally {
      leases.release(offer.block());
    }
    long later = sequential && offer.remaining() > 0 ? UNKNOWN : offer.remaining();
    rowsLeft = later + (open == null ? 0 : open.rows());
    rowsSeen += offer.rows();
    leases.activity.saw(rowsSeen);
  }

  private Piece pieceOf(Frame.Offer offer) {
    if (table.isPresent()) {
      long start = (long) offer.block() * welcome.layout().rowsPerBlock();
      return new Piece(offer.block(), table.get(), start, offer.rows(), 0);
    }
    Parcel parcel = pool.parcelAt(offer.offset());
    if (!whole && !parcel.whyNotRows().isEmpty()) {
      throw new BatchbusException(
          "this stream's batches cannot be cut to a batch size: %s. Set none to get whole batches"
              .formatted(Printable.of(parcel.whyNotRows())));
    }
    return new Piece(
        offer.block(), selection.pick(parcel.root()), 0, whole ? 1 : parcel.rows(), parcel.rows());
  }
}
