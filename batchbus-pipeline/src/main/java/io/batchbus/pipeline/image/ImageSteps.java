package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.ImageStep.Geometric;
import io.batchbus.pipeline.image.ImageStep.Grayscale;
import io.batchbus.pipeline.image.ImageStep.Normalization;
import io.batchbus.pipeline.image.ImageStep.Pixelwise;
import io.batchbus.pipeline.image.color.AugmentOp;
import io.batchbus.pipeline.image.color.AugmentPolicy;
import io.batchbus.pipeline.image.color.AutoAugment;
import io.batchbus.pipeline.image.color.ColorJitter;
import io.batchbus.pipeline.image.color.ColorOps;
import io.batchbus.pipeline.image.color.GaussianBlur;
import io.batchbus.pipeline.image.color.PixelOp;
import io.batchbus.pipeline.image.color.RandomAffine;
import io.batchbus.pipeline.image.color.Sharpness;
import io.batchbus.pipeline.image.color.TimmOp;
import io.batchbus.pipeline.image.color.TimmRandAugment;
import io.batchbus.pipeline.image.color.ToneOps;
import io.batchbus.pipeline.image.color.Warp;
import io.batchbus.pipeline.image.geometry.Border;
import io.batchbus.pipeline.image.geometry.CenterCrop;
import io.batchbus.pipeline.image.geometry.Filter;
import io.batchbus.pipeline.image.geometry.Flip;
import io.batchbus.pipeline.image.geometry.GeometryOp;
import io.batchbus.pipeline.image.geometry.Interpolation;
import io.batchbus.pipeline.image.geometry.Margins;
import io.batchbus.pipeline.image.geometry.Pad;
import io.batchbus.pipeline.image.geometry.RandomCrop;
import io.batchbus.pipeline.image.geometry.RandomResizedCrop;
import io.batchbus.pipeline.image.geometry.Resize;
import io.batchbus.pipeline.image.geometry.ResizeExact;
import io.batchbus.pipeline.image.geometry.ResizeKeepRatio;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.recipe.step.NearestName;
import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.pipeline.recipe.step.RecipeValue;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.recipe.step.StepRegistry;
import io.batchbus.pipeline.recipe.step.StepType;
import java.util.List;
import java.util.OptionalInt;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * The steps of image and video fields, with torchvision's or timm's names, options and defaults.
 */
public final class ImageSteps {
  static final StepRegistry<ImageStep> ALL = after(List.of());

  private static final int MAX_KERNEL = 255;
  private static final int MAX_BINS = 1000;
  private static final int MAX_CHANGES = 100;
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
                step("RandomErasing", "scale ratio value count", ImageSteps::erasing)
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
        geometric("ResizeKeepRatio", "size longest interpolation", ImageSteps::resizeKeepRatio),
        geometric(
            "Pad",
            "padding fill padding_mode",
            o -> new Pad(margins(o, -Size.MAX_SIDE), border(o))),
        geometric("CenterCrop", "size fill padding_mode", o -> new CenterCrop(size(o), border(o))),
        geometric(
                "RandomCrop",
                "size padding pad_if_needed fill padding_mode",
                ImageSteps::randomCrop)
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
        warping("TrivialAugmentWide", "num_magnitude_bins", ImageSteps::trivialAugment),
        warping("AutoAugment", "policy", ImageSteps::autoAugment),
        warping(
            "TimmRandAugment",
            "num_ops op_p magnitude magnitude_std magnitude_max increasing ops weights translate_pct",
            ImageSteps::timmRandAugment));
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

  private static Interpolation interpolation(StepOptions o, Interpolation fallback) {
    return o.choice("interpolation", List.of(Interpolation.values()), fallback);
  }

  private static GeometryOp resizeKeepRatio(StepOptions o) {
    return new ResizeKeepRatio(size(o), o.number("longest", 0, 1, 0), filter(o, Filter.BILINEAR));
  }

  /** Returns a pixel with red in the lowest byte. */
  private static int fill(StepOptions o, int fallbackLevel) {
    List<Integer> fill = o.has("fill") ? o.integers("fill", 0, 255, 1, 3) : List.of(fallbackLevel);
    return fill.getFirst() | (fill.get(fill.size() / 2) << 8) | (fill.getLast() << 16);
  }

  private static Border border(StepOptions o) {
    Border.Mode mode =
        o.choice("padding_mode", List.of(Border.Mode.values()), Border.Mode.CONSTANT);
    int fill = fill(o, 0);
    return new Border(mode, mode == Border.Mode.CONSTANT ? fill : 0);
  }

  private static Margins margins(StepOptions o, int least) {
    List<Integer> sides = o.integers("padding", least, Size.MAX_SIDE, 1, 2, 4);
    int count = sides.size();
    return new Margins(
        sides.getFirst(), sides.get(1 % count), sides.get(2 % count), sides.getLast());
  }

  private static GeometryOp randomCrop(StepOptions o) {
    Margins padding = o.has("padding") ? margins(o, 0) : Margins.NONE;
    return new RandomCrop(size(o), padding, o.isOn("pad_if_needed"), border(o));
  }

  private static GeometryOp resizedCrop(StepOptions o) {
    Range area = o.range("scale", 0, 1000, new Range(0.08, 1));
    Range ratio = o.range("ratio", 0.001, 1000, new Range(3.0 / 4, 4.0 / 3));
    return new RandomResizedCrop(
        size(o),
        area.low(),
        area.high(),
        ratio.low(),
        ratio.high(),
        interpolation(o, Interpolation.BILINEAR));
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
    return new Warp(filter(o, Filter.NEAREST), fill(o, 0));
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
        o.integer("num_ops", 0, MAX_CHANGES, 2),
        OptionalInt.of(magnitude),
        bins(o),
        AugmentOp.Limits.USUAL,
        warp(o));
  }

  private static PixelOp trivialAugment(StepOptions o) {
    return new AugmentPolicy(1, OptionalInt.empty(), bins(o), AugmentOp.Limits.WIDE, warp(o));
  }

  private static PixelOp autoAugment(StepOptions o) {
    List<AutoAugment.Policy> all = List.of(AutoAugment.Policy.values());
    return new AutoAugment(o.choice("policy", all, AutoAugment.Policy.IMAGENET), warp(o));
  }

  private static PixelOp timmRandAugment(StepOptions o) {
    List<TimmOp> ops = timmOps(o);
    int changes = o.integer("num_ops", 0, MAX_CHANGES, 2);
    List<Double> weights =
        o.has("weights") ? o.numbers("weights", 0, LARGE, ops.size()) : List.of();
    if (o.has("weights") && weights.stream().filter(weight -> weight > 0).count() < changes) {
      throw o.mustBe("weights", "above 0 for at least num_ops of the ops");
    }
    return new TimmRandAugment(
        ops,
        weights,
        changes,
        o.number("op_p", 0, 1, 0.5),
        timmMagnitude(o),
        o.number("translate_pct", 0, 1, 0.45),
        interpolation(o, Interpolation.RANDOM),
        fill(o, 128));
  }

  private static List<TimmOp> timmOps(StepOptions o) {
    if (!o.has("ops")) {
      return TimmOp.usual(o.isOn("increasing"));
    }
    if (o.has("increasing")) {
      throw o.mistake("has both ops and increasing, which chooses the ops. Drop one");
    }
    if (o.get("ops").items().isEmpty()) {
      throw o.mustBe("ops", "a list of one or more names");
    }
    return o.get("ops").items().stream().map(ImageSteps::timmOp).toList();
  }

  private static TimmOp timmOp(RecipeValue written) {
    String name = written.content().toString();
    List<TimmOp> all = List.of(TimmOp.values());
    List<String> names = all.stream().map(TimmOp::toString).toList();
    if (!names.contains(name)) {
      throw written.mistake(
          "TimmRandAugment has no op \"%s\". %s".formatted(name, NearestName.hint(name, names)));
    }
    return all.get(names.indexOf(name));
  }

  private static TimmRandAugment.Magnitude timmMagnitude(StepOptions o) {
    boolean isUniform = isText(o, "magnitude_std");
    if (isUniform && !o.text("magnitude_std").equals("uniform")) {
      throw o.mustBe("magnitude_std", "a number or \"uniform\"");
    }
    return new TimmRandAugment.Magnitude(
        o.number("magnitude", 0, MAX_BINS, 10),
        isUniform ? Double.POSITIVE_INFINITY : o.number("magnitude_std", 0, LARGE, 0),
        o.number("magnitude_max", 0, MAX_BINS, 10));
  }

  private static boolean isText(StepOptions o, String name) {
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
