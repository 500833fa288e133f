package io.batchbus.planner.free;

import io.batchbus.planner.order.WindowedShuffle;
import io.batchbus.planner.plan.Action;
import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * An {@link OwedSamples} for each window of the source. All slots draw from one window while they
 * can.
 */
final class OwedByWindow {
  private final WindowedShuffle windows;
  private final List<OwedSamples> owedByWindow = new ArrayList<>();
  private int current;
  private int foreseenAfter = -1;
  private int movesSinceShuffle;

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
        movesSinceShuffle++;
        return true;
      }
    }
    return false;
  }

  /**
   * A reshuffle wastes the window that was read ahead, so most windows must have had their turn.
   */
  boolean isDueForReshuffle() {
    return movesSinceShuffle > 0 && movesSinceShuffle >= owedByWindow.size() / 2;
  }

  /**
   * Shuffles the pieces among windows that are owed to the same slots. No slot's share of any
   * window changes, so they go on sharing, and each piece is still read once for all of them.
   */
  void reshuffle(SampleRandom random) {
    Map<BitSet, List<Integer>> alike = new LinkedHashMap<>();
    for (int window = 0; window < owedByWindow.size(); window++) {
      Optional<BitSet> slots = owedByWindow.get(window).owedInFull();
      if (slots.isPresent()) {
        alike.computeIfAbsent(slots.get(), _ -> new ArrayList<>()).add(window);
      }
    }
    alike.forEach(
        (slots, some) -> {
          windows.reshuffle(some, random);
          some.forEach(
              window ->
                  owedByWindow.set(window, new OwedSamples(windows.each().get(window), slots)));
        });
    movesSinceShuffle = 0;
    foreseenAfter = -1;
  }

  void foresee(List<Action> actions) {
    if (foreseenAfter != current) {
      foreseenAfter = current;
      windows.piecesAfter(current).map(Action.Foresee::new).ifPresent(actions::add);
    }
  }
}
