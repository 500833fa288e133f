package io.batchbus.pipeline.transform;

/** Where each output pixel comes from. */
public record Geometry(Axis x, Axis y) {
  long width() {
    return x.length();
  }

  long height() {
    return y.length();
  }

  Geometry crop(long left, long top, long width, long height) {
    return new Geometry(x.crop(left, width), y.crop(top, height));
  }

  Geometry resize(long width, long height) {
    return new Geometry(x.resize(width), y.resize(height));
  }
}
