package io.batchbus.pipeline.transform;

import io.batchbus.source.BadSampleException;

/** Where each output pixel comes from. */
public record Geometry(Axis x, Axis y) {
  public long width() {
    return x.length();
  }

  public long height() {
    return y.length();
  }

  Geometry crop(long left, long top, long width, long height) {
    return new Geometry(x.crop(left, width), y.crop(top, height));
  }

  Geometry resize(long width, long height) throws BadSampleException {
    if (x.isPadded() || y.isPadded()) {
      throw new BadSampleException("it is smaller than the crop that comes before the resize");
    }
    return new Geometry(x.resize(width), y.resize(height));
  }
}
