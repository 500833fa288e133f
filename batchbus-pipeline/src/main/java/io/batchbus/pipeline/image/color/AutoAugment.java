package io.batchbus.pipeline.image.color;

import io.batchbus.source.SampleRandom;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;

/** One of a policy's 25 pairs of changes, chosen evenly. Each change has its own chance. */
public record AutoAugment(Policy policy, Warp warp) implements PixelOp {
  private static final int BINS = 10;

  /**
   * The policies that Cubuk et al. found for three data sets (AutoAugment, 2019). A change is
   * written as {@code op:chance:magnitude}, with the chance in tenths and a magnitude from 0 to 9.
   */
  public enum Policy {
    IMAGENET(
        """
        posterize:4:8+turn:6:9 solarize:6:5+autocontrast:6 equalize:8+equalize:6
        posterize:6:7+posterize:6:6 equalize:4+solarize:2:4 equalize:4+turn:8:8
        solarize:6:3+equalize:6 posterize:8:5+equalize:10 turn:2:3+solarize:6:8
        equalize:6+posterize:4:6 turn:8:8+saturation:4:0 turn:4:9+equalize:6 equalize:0+equalize:8
        invert:6+equalize:10 saturation:6:4+contrast:10:8 turn:8:8+saturation:10:2
        saturation:8:8+solarize:8:7 sharpness:4:7+invert:6 shear_x:6:5+equalize:10
        saturation:4:0+equalize:6 equalize:4+solarize:2:4 solarize:6:5+autocontrast:6
        invert:6+equalize:10 saturation:6:4+contrast:10:8 equalize:8+equalize:6
        """),
    CIFAR10(
        """
        invert:1+contrast:2:6 turn:7:2+shift_x:3:9 sharpness:8:1+sharpness:9:3
        shear_y:5:8+shift_y:7:9 autocontrast:5+equalize:9 shear_y:2:7+posterize:3:7
        saturation:4:3+brightness:6:7 sharpness:3:9+brightness:7:9 equalize:6+equalize:5
        contrast:6:7+sharpness:6:5 saturation:7:7+shift_x:5:8 equalize:3+autocontrast:4
        shift_y:4:3+sharpness:2:6 brightness:9:6+saturation:2:8 solarize:5:2+invert:0
        equalize:2+autocontrast:6 equalize:2+equalize:6 saturation:9:9+equalize:6
        autocontrast:8+solarize:2:8 brightness:1:3+saturation:7:0 solarize:4:5+autocontrast:9
        shift_y:9:9+shift_y:7:9 autocontrast:9+solarize:8:3 equalize:8+invert:1
        shift_y:7:9+autocontrast:9
        """),
    SVHN(
        """
        shear_x:9:4+invert:2 shear_y:9:8+invert:7 equalize:6+solarize:6:6 invert:9+equalize:6
        equalize:6+turn:9:3 shear_x:9:4+autocontrast:8 shear_y:9:8+invert:4 shear_y:9:5+solarize:2:6
        invert:9+autocontrast:8 equalize:6+turn:9:3 shear_x:9:4+solarize:3:3 shear_y:8:8+invert:7
        equalize:9+shift_y:6:6 invert:9+equalize:6 contrast:3:3+turn:8:4 invert:8+shift_y:0:2
        shear_y:7:6+solarize:4:8 invert:6+turn:8:4 shear_y:3:7+shift_x:9:3 shear_x:1:6+invert:6
        solarize:7:2+shift_y:6:7 shear_y:8:4+invert:8 shear_x:7:9+shift_y:8:3
        shear_y:8:5+autocontrast:7 shear_x:7:2+invert:1
        """);

    @SuppressWarnings("ImmutableEnumChecker") // The lists are unmodifiable.
    private final List<List<Change>> pairs;

    Policy(String table) {
      pairs =
          Stream.of(table.strip().split("\\s+", -1))
              .map(pair -> Stream.of(pair.split("\\+", -1)).map(Change::parse).toList())
              .toList();
    }
  }

  private record Change(AugmentOp op, double chance, int bin) {
    static Change parse(String text) {
      String[] parts = text.split(":", -1);
      return new Change(
          AugmentOp.valueOf(parts[0].toUpperCase(Locale.ROOT)),
          Integer.parseInt(parts[1]) / 10.0,
          parts.length > 2 ? Integer.parseInt(parts[2]) : 0);
    }
  }

  @Override
  public void apply(Canvas image, SampleRandom random) {
    for (Change change : policy.pairs.get((int) random.upTo(policy.pairs.size() - 1))) {
      if (random.between(0, 1) < change.chance) {
        change.op.apply(image, change.bin, BINS, AugmentOp.Limits.USUAL, warp, random);
      }
    }
  }
}
