package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.ImageStep.Grayscale;
import io.batchbus.pipeline.image.ImageStep.Normalization;
import io.batchbus.pipeline.image.ImageStep.Pixelwise;
import io.batchbus.pipeline.image.color.ColorJitter;
import io.batchbus.pipeline.image.color.ColorOps;
import io.batchbus.pipeline.image.color.GaussianBlur;
import io.batchbus.pipeline.image.color.PixelOp;
import io.batchbus.pipeline.image.color.Sharpness;
import io.batchbus.pipeline.image.color.ToneOps;
import io.batchbus.pipeline.image.geometry.Filter;
import io.batchbus.pipeline.image.geometry.Interpolation;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.recipe.step.StepRegistry;
import io.batchbus.pipeline.recipe.step.StepType;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * The steps of image and video fields, with torchvision's or timm's names, options and defaults.
 */
public final class ImageSteps {
  static final StepRegistry<ImageStep> ALL = after(List.of());

  private static final int MAX_KERNEL = 255;
  static final int MAX_CHANGES = 100;
  static final double LARGE = 1e6;

  private ImageSteps() {}

  /** Returns them behind other steps, which must come first in a field. */
  public static StepRegistry<ImageStep> after(List<StepType<ImageStep>> first) {
    return new StepRegistry<>(
        List.of(
            first,
            Stream.of(GeometrySteps.all(), colorSteps(), WarpSteps.all(), DetectionSteps.all())
                .flatMap(List::stream)
                .toList(),
            List.of(
                step("Normalize", "mean std", ImageSteps::normalize).once("Normalize"),
                DetectionSteps.SANITIZE,
                step("RandomErasing", "scale ratio value count", ImageSteps::erasing)
                    .random()
                    .byChance(0.5))),
        own -> new Pixelwise((image, random) -> image.applyCustom(own, random)),
        1);
  }

  static StepType<ImageStep> step(
      String name, String options, Function<StepOptions, ImageStep> factory) {
    return StepType.of(name, options, factory);
  }

  static StepType<ImageStep> pixelwise(
      String name, String options, double chance, Function<StepOptions, PixelOp> factory) {
    return step(name, options, o -> new Pixelwise(factory.apply(o))).byChance(chance);
  }

  private static List<StepType<ImageStep>> colorSteps() {
    return List.of(
        pixelwise("ColorJitter", "brightness contrast saturation hue", 1, ImageSteps::jitter)
            .random(),
        step("Grayscale", "num_output_channels", ImageSteps::grayscale),
        pixelwise("RandomGrayscale", "", 0.1, _ -> (image, _) -> ColorOps.grey(image)),
        pixelwise("GaussianBlur", "kernel_size sigma", 1, ImageSteps::blur).random(),
        pixelwise("RandomInvert", "", 0.5, _ -> solarize(0)),
        pixelwise("RandomSolarize", "threshold", 0.5, o -> solarize(o.number("threshold", 0, 256))),
        pixelwise("RandomPosterize", "bits", 0.5, o -> posterize(o.integer("bits", 0, 8))),
        pixelwise("RandomAutocontrast", "", 0.5, _ -> (image, _) -> ToneOps.autocontrast(image)),
        pixelwise("RandomEqualize", "", 0.5, _ -> (image, _) -> ToneOps.equalize(image)),
        pixelwise(
            "RandomAdjustSharpness",
            "sharpness_factor",
            0.5,
            o -> new Sharpness(o.number("sharpness_factor", 0, 100))));
  }

  static Filter filter(StepOptions o, Filter fallback) {
    return o.choice("interpolation", List.of(Filter.values()), fallback);
  }

  static Interpolation interpolation(StepOptions o, Interpolation fallback) {
    return o.choice("interpolation", List.of(Interpolation.values()), fallback);
  }

  /** Returns a pixel with red in the lowest byte. */
  static int fill(StepOptions o, int fallbackLevel) {
    List<Integer> fill = o.has("fill") ? o.integers("fill", 0, 255, 1, 3) : List.of(fallbackLevel);
    return fill.getFirst() | (fill.get(fill.size() / 2) << 8) | (fill.getLast() << 16);
  }

  private static PixelOp jitter(StepOptions o) {
    Function<String, Range> factor = name -> o.has(name) ? o.around(name, 1, 0, 101) : Range.of(1);
    return new ColorJitter(
        factor.apply("brightness"),
        factor.apply("contrast"),
        factor.apply("saturation"),
        o.has("hue") ? o.around("hue", 0, -0.5, 0.5) : Range.of(0));
  }

  private static ImageStep grayscale(StepOptions o) {
    int channels = o.integer("num_output_channels", 1, 3, 1);
    if (channels == 2) {
      throw o.mustBe("num_output_channels", "1 or 3");
    }
    return new Grayscale(channels);
  }

  private static PixelOp blur(StepOptions o) {
    List<Integer> sides = o.integers("kernel_size", 1, MAX_KERNEL, 1, 2);
    if (sides.stream().anyMatch(side -> side % 2 == 0)) {
      throw o.mustBe("kernel_size", "odd");
    }
    return new GaussianBlur(
        sides.getFirst(), sides.getLast(), o.range("sigma", 1e-6, 1000, new Range(0.1, 2)));
  }

  private static PixelOp solarize(double threshold) {
    return (image, _) -> ToneOps.solarize(image, threshold);
  }

  private static PixelOp posterize(int bits) {
    return (image, _) -> ToneOps.posterize(image, bits);
  }

  static boolean isText(StepOptions o, String name) {
    return o.has(name) && o.get(name).content() instanceof String;
  }

  private static ImageStep normalize(StepOptions o) {
    return new Normalization(
        Normalize.of(
            o.numbers("mean", -LARGE, LARGE, 1, 3), o.numbers("std", 1 / LARGE, LARGE, 1, 3)));
  }

  private static ImageStep erasing(StepOptions o) {
    String noise = isText(o, "value") ? o.text("value") : "";
    if (!List.of("", "random", "random_color").contains(noise)) {
      throw o.mustBe("value", "a number, three numbers, \"random\" or \"random_color\"");
    }
    List<Double> value = List.of(0.0);
    if (o.has("value")) {
      value = noise.isEmpty() ? o.numbers("value", -LARGE, LARGE, 1, 3) : List.of();
    }
    Range count = o.range("count", 0, MAX_CHANGES, Range.of(1));
    if (count.low() % 1 != 0 || count.high() % 1 != 0) {
      throw o.mustBe("count", "a whole number, or two of them");
    }
    return new RandomErasing(
        o.range("scale", 0, 1, new Range(0.02, 0.33)),
        o.range("ratio", 0.001, 1000, new Range(0.3, 3.3)),
        count,
        value,
        noise.equals("random_color"));
  }
}
