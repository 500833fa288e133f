package io.batchbus;

import java.util.Locale;

/** The type of a tensor's elements. Later releases may add types. */
public enum ElementType {
  UINT8(1),
  INT64(8),
  FLOAT16(2),
  FLOAT32(4);

  private final int byteSize;

  ElementType(int byteSize) {
    this.byteSize = byteSize;
  }

  /** Returns the size of one element. */
  public int byteSize() {
    return byteSize;
  }

  /** Returns the name that numpy and PyTorch use, such as {@code float32}. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
