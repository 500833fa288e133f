package io.batchbus.reader;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.IntBuffer;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * The triggers that a reader has had.
 *
 * @param ends for each, the number of samples that the source had up to its last
 * @param sinceMs the time of day from which the time to the next one counts
 * @param firstEpoch the reader's completed epochs when the last one fired
 * @param samples that one's training set; none once the loop has asked for the next
 * @param isRestored whether it comes from a checkpoint, and no trigger has been asked for since
 */
record TriggerLog(
    List<Integer> ends, long sinceMs, long firstEpoch, BitSet samples, boolean isRestored) {
  static Optional<TriggerLog> of(StateText state) {
    if (!state.has("trigger_ends")) {
      return Optional.empty();
    }
    IntBuffer ends =
        ByteBuffer.wrap(state.unpack("trigger_ends")).order(ByteOrder.LITTLE_ENDIAN).asIntBuffer();
    return Optional.of(
        new TriggerLog(
            IntStream.range(0, ends.limit()).mapToObj(ends::get).toList(),
            state.number("trigger_ms"),
            state.number("trigger_epoch"),
            BitSet.valueOf(state.unpack("trigger_samples")),
            true));
  }

  /** Returns the end of the trigger with that number; 0 before the first. */
  int endOf(int number) {
    return number < 0 ? 0 : ends.get(number);
  }

  TriggerLog waitingSince(long timeMs) {
    return new TriggerLog(ends, timeMs, firstEpoch, new BitSet(), false);
  }

  String toJson() {
    ByteBuffer bytes =
        ByteBuffer.allocate(ends.size() * Integer.BYTES).order(ByteOrder.LITTLE_ENDIAN);
    ends.forEach(bytes::putInt);
    return "\"trigger_ends\": \"%s\", \"trigger_ms\": %d, \"trigger_epoch\": %d, \"trigger_samples\": \"%s\""
        .formatted(
            StateText.pack(bytes.array()),
            sinceMs,
            firstEpoch,
            StateText.pack(samples.toByteArray()));
  }
}
