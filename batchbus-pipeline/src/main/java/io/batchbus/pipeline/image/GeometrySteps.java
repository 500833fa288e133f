package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.ImageStep.Geometric;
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
import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.recipe.step.StepType;
import java.util.List;
import java.util.function.Function;

/** The steps that resize, crop, pad and flip. */
final class GeometrySteps {

  private GeometrySteps() {}

  static List<StepType<ImageStep>> all() {
    return List.of(
        geometric("Resize", "size max_size interpolation", GeometrySteps::resize),
        geometric("ResizeKeepRatio", "size longest interpolation", GeometrySteps::resizeKeepRatio),
        geometric(
            "Pad",
            "padding fill padding_mode",
            o -> new Pad(margins(o, -Size.MAX_SIDE), border(o))),
        geometric("CenterCrop", "size fill padding_mode", o -> new CenterCrop(size(o), border(o))),
        geometric(
                "RandomCrop",
                "size padding pad_if_needed fill padding_mode",
                GeometrySteps::randomCrop)
            .random(),
        geometric("RandomResizedCrop", "size scale ratio interpolation", GeometrySteps::resizedCrop)
            .random(),
        geometric("RandomHorizontalFlip", "", _ -> new Flip(false)).byChance(0.5),
        geometric("RandomVerticalFlip", "", _ -> new Flip(true)).byChance(0.5));
  }

  static StepType<ImageStep> geometric(
      String name, String options, Function<StepOptions, GeometryOp> factory) {
    return ImageSteps.step(name, options, o -> new Geometric(factory.apply(o)));
  }

  static Size size(StepOptions o) {
    List<Integer> sides = o.integers("size", 1, Size.MAX_SIDE, 1, 2);
    return new Size(sides.getLast(), sides.getFirst());
  }

  private static GeometryOp resize(StepOptions o) {
    Filter filter = ImageSteps.filter(o, Filter.BILINEAR);
    if (o.get("size").items().size() != 1) {
      if (o.has("max_size")) {
        throw o.mistake("has both a height and a width, and so no use for max_size. Leave it out");
      }
      return new ResizeExact(size(o), filter);
    }
    int side = o.integer("size", 1, 2 * Size.MAX_SIDE);
    return new Resize(
        side, o.integer("max_size", side + 1, 4 * Size.MAX_SIDE, Integer.MAX_VALUE), filter);
  }

  private static GeometryOp resizeKeepRatio(StepOptions o) {
    return new ResizeKeepRatio(
        size(o), o.number("longest", 0, 1, 0), ImageSteps.filter(o, Filter.BILINEAR));
  }

  private static Border border(StepOptions o) {
    Border.Mode mode =
        o.choice("padding_mode", List.of(Border.Mode.values()), Border.Mode.CONSTANT);
    int fill = ImageSteps.fill(o, 0);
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
        ImageSteps.interpolation(o, Interpolation.BILINEAR));
  }
}
