package io.batchbus.pipeline.source.catalog;

import java.util.ArrayList;
import java.util.List;
import java.util.function.IntToLongFunction;

/** Cuts the samples of one shard after another into the pieces of a {@link Catalog.ByPiece}. */
public final class PieceCutter {
  /** Tells whether a piece with that many bytes ends before that sample of the source. */
  public interface Rule {
    boolean isFull(long bytes, int next);
  }

  private final List<Integer> starts = new ArrayList<>(List.of(0));
  private final List<Long> bytes = new ArrayList<>();

  /** The function takes a sample's number in the shard. The shard's end also ends a piece. */
  public void addShard(int samples, IntToLongFunction bytesOf, Rule rule) {
    int first = starts.getLast();
    long filled = 0;
    for (int count = 1; count <= samples; count++) {
      filled += bytesOf.applyAsLong(count - 1);
      if (count == samples || rule.isFull(filled, first + count)) {
        starts.add(first + count);
        bytes.add(filled);
        filled = 0;
      }
    }
  }

  /** Returns the first sample of each piece, and then the number of samples. */
  public int[] starts() {
    return starts.stream().mapToInt(Integer::intValue).toArray();
  }

  public long bytesOf(int piece) {
    return bytes.get(piece);
  }
}
