package io.batchbus.pipeline.image.geometry;

/** The width and height of a recipe's output. */
public record Size(int width, int height) {
  public static final int MAX_SIDE = 4096;

  @Override
  public String toString() {
    return width + " x " + height;
  }
}
