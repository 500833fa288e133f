package io.batchbus.pipeline.image.geometry;

/** How a pixel is made from those around its place in the source. */
public enum Filter {
  NEAREST,
  BILINEAR,
  BICUBIC
}
