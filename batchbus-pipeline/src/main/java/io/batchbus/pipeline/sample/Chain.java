package io.batchbus.pipeline.sample;

import io.batchbus.ElementType;
import io.batchbus.protocol.Frame;
import java.awt.Dimension;
import java.awt.image.BufferedImage;
import java.util.List;

/** The checked steps and options that turn a decoded sample into one field. */
public interface Chain {
  ElementType type();

  default boolean isChannelsLast() {
    return false;
  }

  /** Returns the means by which a consumer normalises the channels of a uint8 field. */
  default List<Double> mean() {
    return List.of();
  }

  default List<Double> deviation() {
    return List.of();
  }

  /** Returns its own settings, which a stream shows and callers compare. */
  default List<Frame.Setting> settings() {
    return List.of();
  }

  /** Turns one view's values back into pictures, for {@code batchbus preview}. */
  List<BufferedImage> preview(float[] values, List<Integer> shape);

  /** Returns the size of each on the sheet. In a square, a picture keeps its proportions. */
  Dimension previewSize();
}
