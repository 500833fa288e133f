package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.SampleRandom;

/** A filter, or timm's even choice between two. */
public enum Interpolation {
  NEAREST,
  BILINEAR,
  BICUBIC,
  RANDOM;

  public Filter draw(SampleRandom random) {
    return switch (this) {
      case NEAREST -> Filter.NEAREST;
      case BILINEAR -> Filter.BILINEAR;
      case BICUBIC -> Filter.BICUBIC;
      case RANDOM -> random.upTo(1) == 0 ? Filter.BILINEAR : Filter.BICUBIC;
    };
  }
}
