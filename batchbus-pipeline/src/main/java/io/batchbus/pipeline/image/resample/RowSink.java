package io.batchbus.pipeline.image.resample;

/** Takes an image row by row. */
public interface RowSink {
  /** Channel {@code c} starts at {@code c * stride}. It may change the values. */
  void accept(float[] values, int stride, int y);
}
