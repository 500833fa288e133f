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
    List<Integer> picks = new ArrayList<>();
    List<Integer> samples = new ArrayList<>();
    List<Integer> bad = new ArrayList<>();
    int wanted = 0;
    int row = 0;
    for (Long sample : content.order().samples()) { // Both other lists are in this order.
      boolean isGood = row < content.samples().size() && content.samples().get(row).equals(sample);
      if (wanted < action.samples().size() && action.samples().get(wanted).equals(sample)) {
        wanted++;
        (isGood ? samples : bad).add(sample.intValue());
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
