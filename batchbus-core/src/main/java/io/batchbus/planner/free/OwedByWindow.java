package io.batchbus.planner.free;

import io.batchbus.planner.order.WindowedShuffle;
import io.batchbus.planner.plan.Action;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/**
 * An {@link OwedSamples} for each window of the source. All slots draw from one window while they
 * can.
 */
final class OwedByWindow {
  private final WindowedShuffle windows;
  private final List<OwedSamples> owedByWindow = new ArrayList<>();
  private int current;
  private int foreseenAfter = -1;

  OwedByWindow(WindowedShuffle windows, BitSet owed) {
    this.windows = windows;
    windows.each().forEach(order -> owedByWindow.add(new OwedSamples(order, owed)));
  }

  void setAll(int slot, boolean owed) {
    owedByWindow.forEach(owedSamples -> owedSamples.setAll(slot, owed));
  }

  OwedSamples current() {
    return owedByWindow.get(current);
  }

  /**
   * Moves to the next window in which that slot is owed samples, and returns whether there is one.
   */
  boolean moveOnFor(int slot) {
    for (int step = 1; step < owedByWindow.size(); step++) {
      int window = (current + step) % owedByWindow.size();
      if (owedByWindow.get(window).best(slot, _ -> 0).isPresent()) {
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
