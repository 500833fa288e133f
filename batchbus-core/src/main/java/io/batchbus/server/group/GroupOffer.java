package io.batchbus.server.group;

import io.batchbus.planner.plan.Action;
import io.batchbus.protocol.Frame;
import io.batchbus.server.source.SourceEvent;
import java.util.ArrayList;
import java.util.List;

/** One of the planner's offers, and how many of a group's members have yet to use it. */
final class GroupOffer {
  final Action.Offer action;
  final SourceEvent.Prepared content;

  /** Members that have neither taken it nor ended their epoch. */
  int untaken;

  /** Members that may still read it. */
  int users;

  /** Whether the planner knows that it was taken. */
  boolean settled;

  GroupOffer(Action.Offer action, SourceEvent.Prepared content) {
    this.action = action;
    this.content = content;
  }

  Frame.Offer frame(int epoch) {
    // Arrays, since the lists are of many classes, and a call for each row would cost the most.
    Object[] good = content.samples().toArray();
    Object[] owed = action.samples().toArray();
    Object[] marks = action.marks().toArray();
    List<Integer> picks = new ArrayList<>(owed.length);
    List<Integer> samples = new ArrayList<>(owed.length);
    List<Integer> bad = new ArrayList<>();
    int wanted = 0;
    int row = 0;
    for (Object each : content.order().samples().toArray()) { // Both others are in this order.
      Long sample = (Long) each;
      boolean isGood = row < good.length && sample.equals(good[row]);
      if (wanted < owed.length && sample.equals(owed[wanted])) {
        (isGood ? samples : bad)
            .add(marks.length == 0 ? sample.intValue() : (Integer) marks[wanted]);
        wanted++;
        if (isGood) {
          picks.add(row);
        }
      }
      row += isGood ? 1 : 0;
    }
    samples.addAll(bad);
    return new Frame.Offer(
        epoch,
        action.block(),
        content.offset(),
        content.rows(),
        content.order().pass(),
        action.remaining(),
        action.viewable(),
        picks,
        samples,
        List.of());
  }

  /** Returns about how many rows it brings. */
  int rows() {
    return action.samples().isEmpty() ? content.rows() : action.samples().size();
  }
}
