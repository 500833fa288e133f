package io.batchbus.pipeline.image.geometry;

/**
 * What crops, a resize, padding and flips do to one direction of an image, all folded into one
 * mapping so that the pixels are touched once. A stretch of the source is scaled to a new length,
 * and output pixel {@code i} is pixel {@code first + step * i} of that, or padding.
 *
 * @param shownFrom with {@code shownTo}, the scaled pixels that the padding surrounds
 */
public record Axis(
    int sourceStart,
    int sourceLength,
    long scaledLength,
    long shownFrom,
    long shownTo,
    long first,
    int step,
    long length) {

  /** The result of {@link #scaledPixel} for padding of one colour. */
  public static final long PADDING = -1;

  static Axis whole(int length) {
    return new Axis(0, length, length, 0, length, 0, 1, length);
  }

  /** Returns how many source pixels there are for each scaled one. */
  public double shrinkage() {
    return (double) sourceLength / (double) scaledLength;
  }

  public long scaledPixel(int output, Border.Mode mode) {
    long pixel = first + (long) step * output;
    if (pixel >= shownFrom && pixel < shownTo) {
      return pixel;
    }
    long within = mode.pixelAt(pixel - shownFrom, shownTo - shownFrom);
    return within == PADDING ? PADDING : shownFrom + within;
  }

  /** Returns the source pixel that is nearest to an output pixel, or {@link #PADDING}. */
  public int nearestPixel(int output, Border.Mode mode) {
    long pixel = scaledPixel(output, mode);
    return (int)
        (pixel == PADDING
            ? PADDING
            : sourceStart + (2 * pixel + 1) * sourceLength / (2 * scaledLength));
  }

  /** Returns where a place in the source comes to lie. One that is cut off ends up at the edge. */
  double place(double source) {
    double scaled =
        Math.clamp(
            (source - sourceStart) / shrinkage(),
            (double) shownFrom,
            (double) Math.max(shownFrom, shownTo));
    return Math.clamp(
        step > 0 ? scaled - (double) first : (double) first + 1 - scaled, 0, (double) length);
  }

  /** Keeps a stretch that lies within the output. */
  Axis crop(long offset, long newLength) {
    long start = first + step * offset;
    return new Axis(
        sourceStart, sourceLength, scaledLength, shownFrom, shownTo, start, step, newLength);
  }

  Axis pad(long before, long after) {
    long from = Math.max(shownFrom, lowest());
    long to = Math.min(shownTo, lowest() + length);
    long start = first - step * before;
    return new Axis(
        sourceStart, sourceLength, scaledLength, from, to, start, step, before + length + after);
  }

  Axis flip() {
    long last = first + step * (length - 1);
    return new Axis(
        sourceStart, sourceLength, scaledLength, shownFrom, shownTo, last, -step, length);
  }

  boolean showsPadding() {
    return lowest() < shownFrom || lowest() + length > shownTo;
  }

  boolean canResize() {
    return scaledLength == sourceLength && !showsPadding();
  }

  Axis resize(long newLength) {
    int from = sourceStart + (int) lowest();
    long start = step > 0 ? 0 : newLength - 1;
    return new Axis(from, (int) length, newLength, 0, newLength, start, step, newLength);
  }

  private long lowest() {
    return step > 0 ? first : first - (length - 1);
  }
}
