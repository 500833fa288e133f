package io.batchbus.source;

import java.util.Arrays;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/**
 * Runs of neighbouring samples that are cheap only when they are read together, such as parts of a
 * shard. An epoch shuffles the pieces, and then the samples within each window of them.
 */
public final class Pieces {
  private final int[] starts;
  private final int perWindow;

  /** Takes the first sample of each piece, and then the number of samples. */
  public Pieces(int[] starts, int perWindow) {
    this.starts = starts;
    this.perWindow = perWindow;
  }

  public int count() {
    return starts.length - 1;
  }

  public int windows() {
    return Math.ceilDiv(count(), perWindow);
  }

  public int start(int piece) {
    return starts[piece];
  }

  public int size(int piece) {
    return starts[piece + 1] - starts[piece];
  }

  public int pieceOf(int sample) {
    return runOf(starts, sample);
  }

  /** Returns the run that has that position, of runs with those rising starts. */
  public static int runOf(int[] starts, int position) {
    int found = Arrays.binarySearch(starts, position);
    return found >= 0 ? found : -found - 2;
  }

  /**
   * Returns the pieces of some samples alone, which are numbered by their place in that rising
   * list.
   */
  public Pieces among(int[] samples) {
    return renumbered(start -> placeAmong(samples, start));
  }

  /** Returns how many of those rising numbers are under that one. */
  public static int placeAmong(int[] numbers, int number) {
    int found = Arrays.binarySearch(numbers, number);
    return found >= 0 ? found : -found - 1;
  }

  /** Returns them under other numbers of the same order. A piece that gets none is dropped. */
  public Pieces renumbered(IntUnaryOperator numbers) {
    return new Pieces(IntStream.of(starts).map(numbers).distinct().toArray(), perWindow);
  }
}
