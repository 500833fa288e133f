package io.batchbus.reader;

import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ServerLink;
import java.lang.System.Logger.Level;
import org.jspecify.annotations.Nullable;

/** Walks through the rows of an epoch's offers, so that any batch size can be cut from them. */
final class RowCursor {
  private static final System.Logger LOG = System.getLogger("io.batchbus");

  private final ServerLink link;
  private final Leases leases;
  private final long samples;
  private volatile long skipped;
  private int epoch;
  private boolean reading;
  private Frame.@Nullable Offer open;
  private int nextRow;
  private long afterOpen;

  RowCursor(ServerLink link, Leases leases, Frame.Welcome welcome) {
    this.link = link;
    this.leases = leases;
    samples = welcome.samples();
    skipped = welcome.skipped();
  }

  /** Returns the samples in an epoch, without the bad ones that are known. */
  long goodSamples() {
    return samples - skipped;
  }

  /** Returns the most rows that this epoch can still give. */
  long rowsLeft() {
    return reading ? afterOpen + (open == null ? 0 : open.rows() - nextRow) : 0;
  }

  void begin() {
    reading = true;
    afterOpen = samples;
    link.send(new Frame.Begin(++epoch));
  }

  /** Ends the epoch, unless it has ended. */
  void end(boolean completed) {
    if (reading) {
      reading = false;
      closeOffer();
      leases.report();
      link.send(new Frame.End(completed));
    }
  }

  /** Returns up to that many rows, and waits for them if need be; null at the end of the epoch. */
  @Nullable Piece next(int wanted) {
    while (rowsLeft() > 0) {
      Frame.Offer offer = open != null ? open : openOffer();
      Piece piece =
          new Piece(
              offer.block(), nextRow, Math.min(wanted, offer.rows() - nextRow), offer.viewable());
      nextRow += piece.rows();
      if (piece.rows() > 0) {
        leases.retain(piece.block());
      }
      if (nextRow == offer.rows()) {
        closeOffer();
      }
      if (piece.rows() > 0) {
        return piece;
      }
    }
    return null;
  }

  private Frame.Offer openOffer() {
    while (true) {
      Frame.Reply reply = link.poll();
      if (reply == null) {
        leases.report();
        reply = link.receive();
      }
      if (reply instanceof Frame.Skipped(long total, String message)) {
        skipped = Math.max(skipped, total);
        if (!message.isEmpty()) {
          LOG.log(Level.WARNING, message);
        }
      } else if (reply instanceof Frame.Offer offer && offer.epoch() == epoch) {
        leases.take(offer.block());
        open = offer;
        nextRow = 0;
        afterOpen = offer.remaining();
        return offer;
      }
    }
  }

  private void closeOffer() {
    if (open != null) {
      leases.release(open.block());
      open = null;
    }
  }
}
