package io.batchbus.pipeline.image.color;

import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.source.SampleRandom;
import java.util.OptionalDouble;

/**
 * The colour changes of SSD. Each is made with that chance, and so is a shuffle of the channels.
 */
public record PhotometricDistort(
    Range brightness, Range contrast, Range saturation, Range hue, double chance)
    implements PixelOp {
  @Override
  public void apply(Canvas image, SampleRandom random) {
    boolean isContrastEarly = random.upTo(1) == 0;
    maybe(brightness, random).ifPresent(factor -> ToneOps.brightness(image, factor));
    OptionalDouble contrasted = maybe(contrast, random);
    if (isContrastEarly) {
      contrasted.ifPresent(factor -> ToneOps.contrast(image, factor));
    }
    maybe(saturation, random).ifPresent(factor -> ColorOps.saturation(image, factor));
    maybe(hue, random).ifPresent(turn -> ColorOps.hue(image, turn));
    if (!isContrastEarly) {
      contrasted.ifPresent(factor -> ToneOps.contrast(image, factor));
    }
    if (random.between(0, 1) < chance) {
      int red = (int) random.upTo(2);
      int green = (red + 1 + (int) random.upTo(1)) % 3;
      takeChannels(image, 8 * red, 8 * green, 8 * (3 - red - green));
    }
  }

  private OptionalDouble maybe(Range range, SampleRandom random) {
    return random.between(0, 1) < chance
        ? OptionalDouble.of(range.draw(random))
        : OptionalDouble.empty();
  }

  /** Takes the bit at which each new channel has been. */
  private static void takeChannels(Canvas image, int red, int green, int blue) {
    int[] pixels = image.pixels;
    for (int i = 0, area = image.area(); i < area; i++) {
      int old = pixels[i];
      pixels[i] =
          ((old >> red) & 0xff) | (((old >> green) & 0xff) << 8) | (((old >> blue) & 0xff) << 16);
    }
  }
}
