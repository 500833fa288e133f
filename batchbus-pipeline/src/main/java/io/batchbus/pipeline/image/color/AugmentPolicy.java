package io.batchbus.pipeline.image.color;

import io.batchbus.source.SampleRandom;
import java.util.EnumSet;
import java.util.List;
import java.util.OptionalInt;

/**
 * RandAugment and TrivialAugmentWide: a few of fourteen changes, chosen evenly.
 *
 * @param magnitude one of the bins; if there is none, it is drawn
 */
public record AugmentPolicy(
    int changes, OptionalInt magnitude, int bins, AugmentOp.Limits limits, Warp warp)
    implements PixelOp {
  private static final List<AugmentOp> ALL =
      List.copyOf(EnumSet.complementOf(EnumSet.of(AugmentOp.INVERT)));

  @Override
  public void apply(Canvas image, SampleRandom random) {
    for (int i = 0; i < changes; i++) {
      AugmentOp change = ALL.get((int) random.upTo(ALL.size() - 1));
      int bin = magnitude.isPresent() ? magnitude.getAsInt() : (int) random.upTo(bins - 1);
      change.apply(image, bin, bins, limits, warp, random);
    }
  }
}
