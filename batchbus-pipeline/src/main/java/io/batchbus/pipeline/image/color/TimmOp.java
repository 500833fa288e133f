package io.batchbus.pipeline.image.color;

import java.util.List;
import java.util.Locale;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The changes of timm's RandAugment. An increasing one gets stronger with the magnitude. */
public enum TimmOp {
  AUTO_CONTRAST,
  EQUALIZE,
  INVERT,
  ROTATE,
  POSTERIZE,
  POSTERIZE_INCREASING,
  SOLARIZE,
  SOLARIZE_INCREASING,
  SOLARIZE_ADD,
  COLOR,
  COLOR_INCREASING,
  CONTRAST,
  CONTRAST_INCREASING,
  BRIGHTNESS,
  BRIGHTNESS_INCREASING,
  SHARPNESS,
  SHARPNESS_INCREASING,
  SHEAR_X,
  SHEAR_Y,
  TRANSLATE_X_REL,
  TRANSLATE_Y_REL;

  private static final String INCREASING = "_INCREASING";

  /** Returns one of timm's two sets of fifteen: each change in one of its forms. */
  public static List<TimmOp> usual(boolean isIncreasing) {
    List<String> names = Stream.of(values()).map(TimmOp::name).toList();
    return Stream.of(values())
        .filter(
            op ->
                isIncreasing
                    ? !names.contains(op.name() + INCREASING)
                    : !op.name().endsWith(INCREASING))
        .toList();
  }

  /** Returns timm's name for it. */
  @Override
  public String toString() {
    return Stream.of(name().split("_", -1))
        .map(word -> word.charAt(0) + word.substring(1).toLowerCase(Locale.ROOT))
        .collect(Collectors.joining());
  }
}
