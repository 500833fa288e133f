package io.batchbus.planner.free;

import io.batchbus.planner.order.SampleSequence;
import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Samples to draw at random. Those that no draw has touched yet take no memory. */
final class SampleBag {
  /** In chunks, so that growing never copies much. */
  private static final int CHUNK_BITS = 16;

  private static final int CHUNK = 1 << CHUNK_BITS;
  private static final int UPCOMING = 256;

  private final List<int[]> chunks = new ArrayList<>();
  private int listed;
  private @Nullable SampleSequence untouched;
  private int untouchedLeft;

  /** The next untouched samples, worked out together. The last that many are left. */
  private int[] upcoming = new int[0];

  private int upcomingLeft;

  /** Holds all samples, and gives them in that order until others are added. */
  static SampleBag of(SampleSequence order) {
    SampleBag bag = new SampleBag();
    bag.untouched = order;
    bag.untouchedLeft = Math.toIntExact(order.size());
    return bag;
  }

  int size() {
    return listed + untouchedLeft;
  }

  void add(int sample) {
    int chunk = listed >> CHUNK_BITS;
    int at = listed++ % CHUNK;
    if (chunk == chunks.size()) {
      chunks.add(new int[chunk == 0 ? Integer.SIZE : CHUNK]);
    } else if (at == chunks.get(chunk).length) {
      chunks.set(chunk, Arrays.copyOf(chunks.get(chunk), 2 * at));
    }
    chunks.get(chunk)[at] = sample;
  }

  int draw(SampleRandom random) {
    int place = listed == 0 ? 0 : (int) random.upTo(size() - 1);
    if (place >= listed) {
      return nextUntouched();
    }
    int[] chunk = chunks.get(place >> CHUNK_BITS);
    int sample = chunk[place % CHUNK];
    chunk[place % CHUNK] = at(--listed);
    if (chunks.size() > (listed >> CHUNK_BITS) + 2) {
      chunks.removeLast();
    }
    return sample;
  }

  private int nextUntouched() {
    if (upcomingLeft == 0) {
      SampleSequence order = Objects.requireNonNull(untouched);
      upcomingLeft = Math.min(UPCOMING, untouchedLeft);
      upcoming = new int[upcomingLeft];
      order.fill(order.size() - untouchedLeft, upcoming);
    }
    untouchedLeft--;
    return upcoming[upcoming.length - upcomingLeft--];
  }

  /** Returns the one of the two that now holds the samples of both. */
  SampleBag merge(SampleBag other) {
    SampleBag large = listed >= other.listed ? this : other;
    SampleBag small = listed >= other.listed ? other : this;
    for (int place = 0; place < small.listed; place++) {
      large.add(small.at(place));
    }
    if (small.untouchedLeft > 0) { // Only one bag of a stream has any.
      large.untouched = small.untouched;
      large.untouchedLeft = small.untouchedLeft;
    }
    return large;
  }

  private int at(int place) {
    return chunks.get(place >> CHUNK_BITS)[place % CHUNK];
  }
}
