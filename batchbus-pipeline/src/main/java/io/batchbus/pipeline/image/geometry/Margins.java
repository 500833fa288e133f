package io.batchbus.pipeline.image.geometry;

/** The pixels to add on each side. */
public record Margins(long left, long top, long right, long bottom) {
  public static final Margins NONE = new Margins(0, 0, 0, 0);

  long across() {
    return left + right;
  }

  long down() {
    return top + bottom;
  }
}
