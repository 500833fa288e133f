package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.SampleRandom;

/** Scales a rectangle of random area and proportions to a size. */
public record RandomResizedCrop(
    Size size,
    double minArea,
    double maxArea,
    double minRatio,
    double maxRatio,
    Interpolation interpolation)
    implements GeometryOp.ToSize, GeometryOp.Resizing {
  private static final int ATTEMPTS = 10;

  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    Filter filter = interpolation.draw(random);
    long fullWidth = image.width();
    long fullHeight = image.height();
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
      double area = (double) fullWidth * (double) fullHeight * random.between(minArea, maxArea);
      // StrictMath, because Math may differ between interpreted and compiled code.
      double ratio =
          StrictMath.exp(random.between(StrictMath.log(minRatio), StrictMath.log(maxRatio)));
      long width = (long) Math.rint(Math.sqrt(area * ratio));
      long height = (long) Math.rint(Math.sqrt(area / ratio));
      if (width > 0 && width <= fullWidth && height > 0 && height <= fullHeight) {
        long top = random.upTo(fullHeight - height);
        long left = random.upTo(fullWidth - width);
        return image.crop(left, top, width, height).resize(size.width(), size.height(), filter);
      }
    }
    // The largest rectangle of allowed proportions, from the middle.
    long width = Math.clamp((long) Math.rint((double) fullHeight * maxRatio), 1, fullWidth);
    long height = Math.clamp((long) Math.rint((double) fullWidth / minRatio), 1, fullHeight);
    return image
        .crop((fullWidth - width) / 2, (fullHeight - height) / 2, width, height)
        .resize(size.width(), size.height(), filter);
  }
}
