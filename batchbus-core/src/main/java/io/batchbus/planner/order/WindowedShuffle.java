package io.batchbus.planner.order;

import io.batchbus.source.Pieces;
import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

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
  private final Optional<Pieces> pieces;
  private final List<SampleSequence> windows = new ArrayList<>();
  private final int[] starts;

  public WindowedShuffle(Optional<Pieces> pieces, long size, long seed, long pass) {
    this.pass = pass;
    this.pieces = pieces.filter(all -> all.windows() > 1);
    this.pieces.ifPresentOrElse(
        all -> deal(all, seed), () -> windows.add(new FeistelShuffle(size, seed, pass)));
    starts = new int[windows.size() + 1];
    findStarts();
  }

  private void findStarts() {
    for (int window = 0; window < windows.size(); window++) {
      starts[window + 1] = starts[window] + (int) windows.get(window).size();
    }
  }

  private void deal(Pieces all, long seed) {
    FeistelShuffle order = new FeistelShuffle(all.count(), seed, pass);
    long dealt = 0;
    for (int window = 1; window <= all.windows(); window++) {
      long end = order.size() * window / all.windows();
      int[] chosen = LongStream.range(dealt, end).mapToInt(i -> (int) order.sampleAt(i)).toArray();
      windows.add(windowOf(all, chosen, SampleRandom.hash(seed, window)));
      dealt = end;
    }
  }

  private Window windowOf(Pieces all, int[] chosen, long seed) {
    int[] places = new int[chosen.length + 1];
    for (int i = 0; i < chosen.length; i++) {
      places[i + 1] = places[i] + all.size(chosen[i]);
    }
    return new Window(
        IntStream.of(chosen).map(all::start).toArray(),
        places,
        new FeistelShuffle(places[chosen.length], seed, pass));
  }

  /** Shuffles the pieces of those windows among them. There must be several windows in all. */
  public void reshuffle(List<Integer> some, SampleRandom random) {
    Pieces all = pieces.orElseThrow();
    int[] pooled =
        some.stream()
            .flatMapToInt(window -> IntStream.of(firstSamplesOf(window)))
            .map(all::pieceOf)
            .toArray();
    FeistelShuffle order = new FeistelShuffle(pooled.length, random.nextLong(), pass);
    long dealt = 0;
    for (int window : some) {
      long end = dealt + firstSamplesOf(window).length;
      int[] chosen =
          LongStream.range(dealt, end).mapToInt(i -> pooled[(int) order.sampleAt(i)]).toArray();
      windows.set(window, windowOf(all, chosen, random.nextLong()));
      dealt = end;
    }
    findStarts();
  }

  private int[] firstSamplesOf(int window) {
    return ((Window) windows.get(window)).firstSamples();
  }

  public List<SampleSequence> each() {
    return windows;
  }

  public int windowAt(long position) {
    return Pieces.runOf(starts, (int) position);
  }

  /** Returns the first sample of each piece of the window after that one, if there is one. */
  public Optional<List<Long>> piecesAfter(int window) {
    return window + 1 < windows.size() && windows.get(window + 1) instanceof Window next
        ? Optional.of(IntStream.of(next.firstSamples()).asLongStream().boxed().toList())
        : Optional.empty();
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
