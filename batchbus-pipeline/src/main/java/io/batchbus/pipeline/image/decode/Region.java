package io.batchbus.pipeline.image.decode;

/** A rectangle of pixels. */
public record Region(int left, int top, int width, int height) {
  Region transposed() {
    return new Region(/* left= */ top, /* top= */ left, /* width= */ height, /* height= */ width);
  }

  /** Returns the smallest that has both. */
  public Region with(Region other) {
    int x = Math.min(left, other.left);
    int y = Math.min(top, other.top);
    return new Region(
        x,
        y,
        Math.max(left + width, other.left + other.width) - x,
        Math.max(top + height, other.top + other.height) - y);
  }

  /** Returns it as counted from the corner of an outer one. */
  public Region within(Region outer) {
    return new Region(left - outer.left, top - outer.top, width, height);
  }
}
