package io.batchbus.planner;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/**
 * A {@link Ledger} for each window of the source. All seats draw from one window while they can.
 */
final class Ledgers {
  private final Windows windows;
  private final List<Ledger> ledgers = new ArrayList<>();
  private int current;
  private int foreseenAfter = -1;

  Ledgers(Windows windows, BitSet owed) {
    this.windows = windows;
    windows.each().forEach(order -> ledgers.add(new Ledger(order, owed)));
  }

  void setAll(int seat, boolean owed) {
    ledgers.forEach(ledger -> ledger.setAll(seat, owed));
  }

  Ledger current() {
    return ledgers.get(current);
  }

  /**
   * Moves to the next window in which that seat is owed samples, and returns whether there is one.
   */
  boolean moveOnFor(int seat) {
    for (int step = 1; step < ledgers.size(); step++) {
      int window = (current + step) % ledgers.size();
      if (ledgers.get(window).best(seat, _ -> 0).isPresent()) {
        current = window;
        return true;
      }
    }
    return false;
  }

  void foresee(List<Action> actions) {
    if (foreseenAfter != current) {
      foreseenAfter = current;
      windows.foreseeAfter(current, actions);
    }
  }
}
