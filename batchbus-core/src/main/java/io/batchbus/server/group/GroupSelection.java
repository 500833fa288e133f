package io.batchbus.server.group;

import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.protocol.Selection;
import io.batchbus.server.source.EpochContent;
import io.batchbus.server.source.SelectionResolver;
import io.batchbus.server.source.TrainingSet;
import java.util.BitSet;

/** What a group's epochs hold. That changes with its selection, and when the source grows. */
final class GroupSelection {
  private final ConsumerGroup.Context context;
  private final SelectionResolver resolver;
  private final Frame.Mixing mixing;
  private Selection selection;
  private EpochContent content;
  private int sourceSize;

  /** The look for new samples that the group waits for, and the latest that has ended. */
  private long awaitedRescan;

  private long endedRescan;

  GroupSelection(ConsumerGroup.Context context, Selection first, Frame.Mixing mixing) {
    this.context = context;
    this.mixing = mixing;
    resolver = new SelectionResolver(context.source(), context.settings().lockstep());
    selection = first;
    content = resolver.resolve(first, mixing);
    sourceSize = context.source().size();
  }

  EpochContent content() {
    return content;
  }

  boolean is(Selection other) {
    return selection.equals(other);
  }

  /** Returns whether the content may have changed. Throws if it refuses the selection. */
  boolean update(Selection next) {
    if (is(next) && sourceSize == context.source().size()) {
      return false;
    }
    content = resolver.resolve(next, mixing);
    selection = next;
    sourceSize = context.source().size();
    return true;
  }

  /** Returns true once the source has been listed since the first of a run of calls. */
  boolean awaitRescan() {
    if (awaitedRescan == 0 && context.source().epochInfo().grows()) {
      awaitedRescan = context.preparer().rescan();
    }
    boolean hasEnded = endedRescan >= awaitedRescan;
    awaitedRescan = hasEnded ? 0 : awaitedRescan;
    return hasEnded;
  }

  void rescanned(long number) {
    endedRescan = number;
  }

  /** Answers a member's request for a training set, among the samples of that selection. */
  void pick(GroupMember member, Frame.Pick request, Selection among) {
    try {
      BitSet samples =
          TrainingSet.of(
              request, context.source(), resolver.subsetOf(among), context.settings().seed());
      member.send(samples.toByteArray(), new Frame.Picked(""));
    } catch (ProtocolException e) {
      member.send(new Frame.Picked(String.valueOf(e.getMessage())));
    }
  }
}
