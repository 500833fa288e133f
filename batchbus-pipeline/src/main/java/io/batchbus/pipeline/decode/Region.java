package io.batchbus.pipeline.decode;

/** A rectangle of pixels. */
public record Region(int left, int top, int width, int height) {
  Region transposed() {
    return new Region(/* left= */ top, /* top= */ left, /* width= */ height, /* height= */ width);
  }
}
