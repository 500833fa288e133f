package io.batchbus.pipeline.image.decode;

/**
 * A picture at a smaller size, in which each pixel is the mean of a square of the picture's.
 *
 * @param factor the side of the squares
 * @param squares the part of the picture that they cover
 */
public record Reduction(int factor, Region squares) {
  public static final int MAX_FACTOR = 8;
  public static final Reduction NONE =
      new Reduction(1, new Region(0, 0, Integer.MAX_VALUE, Integer.MAX_VALUE));

  /** Returns the part of the picture that some of its pixels are made of. */
  public Region toFull(Region reduced) {
    return new Region(
        squares.left() + factor * reduced.left(),
        squares.top() + factor * reduced.top(),
        factor * reduced.width(),
        factor * reduced.height());
  }
}
