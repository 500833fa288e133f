package io.batchbus.planner.order;

import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import io.batchbus.source.Pieces;
import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/**
 * The shuffled order of one pass, window after window. Without {@link Pieces}, all is one window.
 */
public final class WindowedShuffle implements SampleSequence {
  @SuppressWarnings("ArrayRecordComponent") // It is never compared.
  private record Window(int[] firstSamples, int[] starts, FeistelShuffle inside)
      implements SampleSequence {
    @Override
    public long size() {
      return inside.size();
    }

    @Override
    public long sampleAt(long position) {
      int place = (int) inside.sampleAt(position);
      int piece = Pieces.runOf(starts, place);
      return (long) firstSamples[piece] + place - starts[piece];
    }
  }

  private final long pass;
  private final List<SampleSequence> windows = new ArrayList<>();
  private final int[] starts;

  public WindowedShuffle(Plan plan, long size, long pass) {
    this.pass = pass;
    plan.pieces()
        .filter(pieces -> pieces.windows() > 1)
        .ifPresentOrElse(
            pieces -> deal(pieces, plan.seed()),
            () -> windows.add(new FeistelShuffle(size, plan.seed(), pass)));
    starts = new int[windows.size() + 1];
    for (int window = 0; window < windows.size(); window++) {
      starts[window + 1] = starts[window] + (int) windows.get(window).size();
    }
  }

  private void deal(Pieces pieces, long seed) {
    FeistelShuffle order = new FeistelShuffle(pieces.count(), seed, pass);
    long dealt = 0;
    for (int window = 1; window <= pieces.windows(); window++) {
      int count = (int) (order.size() * window / pieces.windows() - dealt);
      int[] firstSamples = new int[count];
      int[] places = new int[count + 1];
      for (int i = 0; i < count; i++) {
        int piece = (int) order.sampleAt(dealt++);
        firstSamples[i] = pieces.start(piece);
        places[i + 1] = places[i] + pieces.size(piece);
      }
      windows.add(
          new Window(
              firstSamples,
              places,
              new FeistelShuffle(places[count], SampleRandom.hash(seed, window), pass)));
    }
  }

  public List<SampleSequence> each() {
    return windows;
  }

  public int windowAt(long position) {
    return Pieces.runOf(starts, (int) position);
  }

  /** Asks for the pieces of the window after that one, if there is one. */
  public void foreseeAfter(int window, List<Action> actions) {
    if (window + 1 < windows.size() && windows.get(window + 1) instanceof Window next) {
      actions.add(
          new Action.Foresee(IntStream.of(next.firstSamples()).asLongStream().boxed().toList()));
    }
  }

  @Override
  public long size() {
    return starts[windows.size()];
  }

  @Override
  public long sampleAt(long position) {
    int window = windowAt(position);
    return windows.get(window).sampleAt(position - starts[window]);
  }
}
