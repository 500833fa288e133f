package io.batchbus.pipeline.transform;

import io.batchbus.source.SampleRandom;

/** Scales a rectangle of random area and proportions to a square. */
record RandomResizedCrop(int size) implements Step {
  private static final int ATTEMPTS = 10;
  private static final double MIN_AREA = 0.08;
  private static final double MAX_RATIO = 4.0 / 3;
  private static final double MAX_LOG_RATIO = StrictMath.log(MAX_RATIO);

  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    long fullWidth = image.width();
    long fullHeight = image.height();
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
      double area = (double) (fullWidth * fullHeight) * random.between(MIN_AREA, 1);
      // StrictMath, because Math may differ between interpreted and compiled code.
      double ratio = StrictMath.exp(random.between(-MAX_LOG_RATIO, MAX_LOG_RATIO));
      long width = (long) Math.rint(Math.sqrt(area * ratio));
      long height = (long) Math.rint(Math.sqrt(area / ratio));
      if (width > 0 && width <= fullWidth && height > 0 && height <= fullHeight) {
        int top = random.upTo((int) (fullHeight - height));
        int left = random.upTo((int) (fullWidth - width));
        return image.crop(left, top, width, height).resize(size, size);
      }
    }
    // The largest rectangle of allowed proportions, from the middle.
    long width = Math.min(fullWidth, (long) Math.rint((double) fullHeight * MAX_RATIO));
    long height = Math.min(fullHeight, (long) Math.rint((double) fullWidth * MAX_RATIO));
    return image
        .crop((fullWidth - width) / 2, (fullHeight - height) / 2, width, height)
        .resize(size, size);
  }
}
