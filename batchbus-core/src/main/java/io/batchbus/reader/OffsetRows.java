package io.batchbus.reader;

import io.batchbus.BatchbusException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The rows of one epoch, of which the first are held back by the offset and come at its end. */
final class OffsetRows {
  private static final double MAX_HELD_BYTES = 1 << 30;

  private final RowCursor cursor;
  private final Leases leases;
  private final Deque<RowSlice> held = new ArrayDeque<>();
  private int toHold;
  private int heldRows;

  OffsetRows(RowCursor cursor, Leases leases, int offset) {
    this.cursor = cursor;
    this.leases = leases;
    toHold = (int) (offset % Math.max(1, cursor.rowsLeft()));
  }

  long rowsLeft() {
    return cursor.rowsLeft() + heldRows;
  }

  @Nullable RowSlice next(int wanted) {
    holdBack();
    RowSlice slice = cursor.next(wanted);
    if (slice == null && !held.isEmpty()) {
      slice = held.remove();
      if (slice.rows() > wanted) {
        held.addFirst(slice.cut(wanted, slice.rows()));
        slice = slice.cut(0, wanted);
      }
      heldRows -= slice.rows();
    }
    return slice;
  }

  private void holdBack() {
    long bytes = 0;
    for (RowSlice slice; heldRows < toHold && (slice = cursor.next(toHold - heldRows)) != null; ) {
      held.add(slice.privateCopy(cursor.whole));
      leases.release(List.of(slice));
      heldRows += slice.rows();
      bytes += held.getLast().content().tensorBytes();
      if ((double) bytes / heldRows * toHold > MAX_HELD_BYTES) {
        throw new BatchbusException(
            "an offset of %d would hold back over 1 GiB. Set a smaller one: any offset under the"
                    .formatted(toHold)
                + " batch size already changes every batch");
      }
    }
    toHold = 0;
  }
}
