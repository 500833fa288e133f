package io.batchbus.pipeline.image.resample;

import java.lang.foreign.MemorySegment;
import java.util.Optional;

/** Takes an image row by row. */
public interface RowSink {
  /** Channel {@code c} starts at {@code c * stride}. It may change the values. */
  void accept(float[] values, int stride, int y);

  /** Returns native memory for three planes of floats, if it would only copy the rows there. */
  default Optional<MemorySegment> plainFloats() {
    return Optional.empty();
  }
}
