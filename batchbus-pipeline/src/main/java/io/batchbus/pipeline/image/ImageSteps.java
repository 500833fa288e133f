package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.ImageStep.Geometric;
import io.batchbus.pipeline.image.ImageStep.Grayscale;
import io.batchbus.pipeline.image.ImageStep.Normalization;
import io.batchbus.pipeline.image.ImageStep.Pixelwise;
import io.batchbus.pipeline.image.color.AugmentPolicy;
import io.batchbus.pipeline.image.color.ColorJitter;
import io.batchbus.pipeline.image.color.ColorOps;
import io.batchbus.pipeline.image.color.GaussianBlur;
import io.batchbus.pipeline.image.color.PixelOp;
import io.batchbus.pipeline.image.color.RandomAffine;
import io.batchbus.pipeline.image.color.Sharpness;
import io.batchbus.pipeline.image.color.ToneOps;
import io.batchbus.pipeline.image.color.Warp;
import io.batchbus.pipeline.image.geometry.CenterCrop;
import io.batchbus.pipeline.image.geometry.Filter;
import io.batchbus.pipeline.image.geometry.Flip;
import io.batchbus.pipeline.image.geometry.GeometryOp;
import io.batchbus.pipeline.image.geometry.RandomCrop;
import io.batchbus.pipeline.image.geometry.RandomResizedCrop;
import io.batchbus.pipeline.image.geometry.Resize;
import io.batchbus.pipeline.image.geometry.ResizeExact;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.recipe.step.StepRegistry;
import io.batchbus.pipeline.recipe.step.StepType;
import java.util.List;
import java.util.OptionalInt;
import java.util.function.Function;
import java.util.stream.Stream;

/** The steps of image and video fields, with torchvision's names, options and defaults. */
public final class ImageSteps {
  static final StepRegistry<ImageStep> ALL = after(List.of());

  private static final int MAX_KERNEL = 255;
  private static final int MAX_BINS = 1000;
  private static final double LARGE = 1e6;

  private ImageSteps() {}

  /** Returns them behind other steps, which must come first in a field. */
  public static StepRegistry<ImageStep> after(List<StepType<ImageStep>> first) {
    return new StepRegistry<>(
        List.of(
            first,
            Stream.of(geometricSteps(), colorSteps(), warpSteps()).flatMap(List::stream).toList(),
            List.of(
                step("Normalize", "mean std", ImageSteps::normalize).once("Normalize"),
                step("RandomErasing", "scale ratio value", ImageSteps::erasing)
                    .random()
                    .byChance(0.5))),
        own -> new Pixelwise((image, random) -> image.applyCustom(own, random)),
        1);
  }

  private static StepType<ImageStep> step(
      String name, String options, Function<StepOptions, ImageStep> factory) {
    return StepType.of(name, options, factory);
  }

  private static StepType<ImageStep> geometric(
      String name, String options, Function<StepOptions, GeometryOp> factory) {
    return step(name, options, o -> new Geometric(factory.apply(o)));
  }

  private static StepType<ImageStep> pixelwise(
      String name, String options, double chance, Function<StepOptions, PixelOp> factory) {
    return step(name, options, o -> new Pixelwise(factory.apply(o))).byChance(chance);
  }

  private static StepType<ImageStep> warping(
      String name, String options, Function<StepOptions, PixelOp> factory) {
    return pixelwise(name, options + " interpolation fill", 1, factory).random();
  }

  private static List<StepType<ImageStep>> geometricSteps() {
    return List.of(
        geometric("Resize", "size interpolation", ImageSteps::resize),
        geometric("CenterCrop", "size", o -> new CenterCrop(size(o))),
        geometric(
                "RandomCrop",
                "size padding",
                o -> new RandomCrop(size(o), o.integer("padding", 0, Size.MAX_SIDE, 0)))
            .random(),
        geometric("RandomResizedCrop", "size scale ratio interpolation", ImageSteps::resizedCrop)
            .random(),
        geometric("RandomHorizontalFlip", "", _ -> new Flip(false)).byChance(0.5),
        geometric("RandomVerticalFlip", "", _ -> new Flip(true)).byChance(0.5));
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

  private static List<StepType<ImageStep>> warpSteps() {
    return List.of(
        warping("RandomRotation", "degrees", o -> RandomAffine.rotation(degrees(o), warp(o))),
        warping("RandomAffine", "degrees translate scale shear", ImageSteps::affine),
        warping("RandAugment", "num_ops magnitude num_magnitude_bins", ImageSteps::randAugment),
        warping("TrivialAugmentWide", "num_magnitude_bins", ImageSteps::trivialAugment));
  }

  private static Size size(StepOptions o) {
    List<Integer> sides = o.integers("size", 1, Size.MAX_SIDE, 1, 2);
    return new Size(sides.getLast(), sides.getFirst());
  }

  private static Filter filter(StepOptions o, Filter fallback) {
    return o.choice("interpolation", List.of(Filter.values()), fallback);
  }

  private static GeometryOp resize(StepOptions o) {
    Filter filter = filter(o, Filter.BILINEAR);
    return o.get("size").items().size() == 1
        ? new Resize(o.integer("size", 1, 2 * Size.MAX_SIDE), filter)
        : new ResizeExact(size(o), filter);
  }

  private static GeometryOp resizedCrop(StepOptions o) {
    Range area = o.range("scale", 0, 1000, new Range(0.08, 1));
    Range ratio = o.range("ratio", 0.001, 1000, new Range(3.0 / 4, 4.0 / 3));
    return new RandomResizedCrop(
        size(o), area.low(), area.high(), ratio.low(), ratio.high(), filter(o, Filter.BILINEAR));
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

  private static Range degrees(StepOptions o) {
    return o.around("degrees", 0, -360, 360);
  }

  private static Warp warp(StepOptions o) {
    List<Integer> fill = o.has("fill") ? o.integers("fill", 0, 255, 1, 3) : List.of(0);
    int pixel = fill.getFirst() | (fill.get(fill.size() / 2) << 8) | (fill.getLast() << 16);
    return new Warp(filter(o, Filter.NEAREST), pixel);
  }

  private static PixelOp affine(StepOptions o) {
    List<Double> reach = o.has("translate") ? o.numbers("translate", 0, 1, 1, 2) : List.of(0.0);
    List<Double> shear = o.has("shear") ? o.numbers("shear", -89, 89, 1, 2, 4) : List.of(0.0);
    return new RandomAffine(
        degrees(o),
        reach.getFirst(),
        reach.getLast(),
        o.range("scale", 0.01, 100, Range.of(1)),
        shear.size() == 1
            ? new Range(-shear.get(0), shear.get(0))
            : new Range(shear.get(0), shear.get(1)),
        shear.size() == 4 ? new Range(shear.get(2), shear.get(3)) : Range.of(0),
        warp(o));
  }

  private static int bins(StepOptions o) {
    return o.integer("num_magnitude_bins", 2, MAX_BINS, 31);
  }

  private static PixelOp randAugment(StepOptions o) {
    int magnitude = o.integer("magnitude", 0, bins(o) - 1, 9);
    if (magnitude >= bins(o)) {
      throw o.mistake("has too few bins for the usual magnitude of 9. Set magnitude");
    }
    return new AugmentPolicy(
        o.integer("num_ops", 0, 100, 2),
        OptionalInt.of(magnitude),
        bins(o),
        AugmentPolicy.Limits.RAND_AUGMENT,
        warp(o));
  }

  private static PixelOp trivialAugment(StepOptions o) {
    return new AugmentPolicy(1, OptionalInt.empty(), bins(o), AugmentPolicy.Limits.WIDE, warp(o));
  }

  private static ImageStep normalize(StepOptions o) {
    return new Normalization(
        Normalize.of(
            o.numbers("mean", -LARGE, LARGE, 1, 3), o.numbers("std", 1 / LARGE, LARGE, 1, 3)));
  }

  private static ImageStep erasing(StepOptions o) {
    List<Double> value = List.of(0.0);
    if (o.has("value")) {
      boolean isNoise = o.get("value").content() instanceof String;
      if (isNoise && !o.text("value").equals("random")) {
        throw o.mustBe("value", "a number, three numbers, or \"random\"");
      }
      value = isNoise ? List.of() : o.numbers("value", -LARGE, LARGE, 1, 3);
    }
    return new RandomErasing(
        o.range("scale", 0, 1, new Range(0.02, 0.33)),
        o.range("ratio", 0.001, 1000, new Range(0.3, 3.3)),
        value);
  }
}
