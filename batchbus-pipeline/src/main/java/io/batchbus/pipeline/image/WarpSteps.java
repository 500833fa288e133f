package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.color.AugmentOp;
import io.batchbus.pipeline.image.color.AugmentPolicy;
import io.batchbus.pipeline.image.color.AutoAugment;
import io.batchbus.pipeline.image.color.PixelOp;
import io.batchbus.pipeline.image.color.RandomAffine;
import io.batchbus.pipeline.image.color.TimmOp;
import io.batchbus.pipeline.image.color.TimmRandAugment;
import io.batchbus.pipeline.image.color.Warp;
import io.batchbus.pipeline.image.geometry.Filter;
import io.batchbus.pipeline.image.geometry.Interpolation;
import io.batchbus.pipeline.recipe.step.NearestName;
import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.pipeline.recipe.step.RecipeValue;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.recipe.step.StepType;
import java.util.List;
import java.util.OptionalInt;
import java.util.function.Function;

/** The steps that rotate and shear, and the policies that choose among such changes. */
final class WarpSteps {
  private static final int MAX_BINS = 1000;

  private WarpSteps() {}

  static List<StepType<ImageStep>> all() {
    return List.of(
        warping("RandomRotation", "degrees", o -> RandomAffine.rotation(degrees(o), warp(o))),
        warping("RandomAffine", "degrees translate scale shear", WarpSteps::affine),
        warping("RandAugment", "num_ops magnitude num_magnitude_bins", WarpSteps::randAugment),
        warping("TrivialAugmentWide", "num_magnitude_bins", WarpSteps::trivialAugment),
        warping("AutoAugment", "policy", WarpSteps::autoAugment),
        warping(
            "TimmRandAugment",
            "num_ops op_p magnitude magnitude_std magnitude_max increasing ops weights translate_pct",
            WarpSteps::timmRandAugment));
  }

  static boolean has(String name) {
    return all().stream().anyMatch(type -> type.name().equals(name));
  }

  private static StepType<ImageStep> warping(
      String name, String options, Function<StepOptions, PixelOp> factory) {
    return ImageSteps.pixelwise(name, options + " interpolation fill", 1, factory).random();
  }

  private static Range degrees(StepOptions o) {
    return o.around("degrees", 0, -360, 360);
  }

  private static Warp warp(StepOptions o) {
    return new Warp(ImageSteps.filter(o, Filter.NEAREST), ImageSteps.fill(o, 0));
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
        o.integer("num_ops", 0, ImageSteps.MAX_CHANGES, 2),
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
    int changes = o.integer("num_ops", 0, ImageSteps.MAX_CHANGES, 2);
    List<Double> weights =
        o.has("weights") ? o.numbers("weights", 0, ImageSteps.LARGE, ops.size()) : List.of();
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
        ImageSteps.interpolation(o, Interpolation.RANDOM),
        ImageSteps.fill(o, 128));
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
    return o.get("ops").items().stream().map(WarpSteps::timmOp).toList();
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
    boolean isUniform = ImageSteps.isText(o, "magnitude_std");
    if (isUniform && !o.text("magnitude_std").equals("uniform")) {
      throw o.mustBe("magnitude_std", "a number or \"uniform\"");
    }
    return new TimmRandAugment.Magnitude(
        o.number("magnitude", 0, MAX_BINS, 10),
        isUniform ? Double.POSITIVE_INFINITY : o.number("magnitude_std", 0, ImageSteps.LARGE, 0),
        o.number("magnitude_max", 0, MAX_BINS, 10));
  }
}
