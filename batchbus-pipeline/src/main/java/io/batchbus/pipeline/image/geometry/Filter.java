package io.batchbus.pipeline.image.geometry;

/** How a pixel is made from those around its place in the source. */
public enum Filter {
  NEAREST,
  BILINEAR,
  BICUBIC;

  /** Returns the cubic convolution kernel of Keys at a distance of up to 2. */
  public static double cubic(double distance, double a) {
    return distance < 1
        ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
        : (((distance - 5) * distance + 8) * distance - 4) * a;
  }
}
