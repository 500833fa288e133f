package io.batchbus.pipeline.image;

import static io.batchbus.pipeline.image.GeometrySteps.geometric;

import io.batchbus.pipeline.image.color.PhotometricDistort;
import io.batchbus.pipeline.image.geometry.Border;
import io.batchbus.pipeline.image.geometry.Filter;
import io.batchbus.pipeline.image.geometry.GeometryOp;
import io.batchbus.pipeline.image.geometry.Letterbox;
import io.batchbus.pipeline.image.geometry.RandomResize;
import io.batchbus.pipeline.image.geometry.RandomShortestSize;
import io.batchbus.pipeline.image.geometry.RandomZoomOut;
import io.batchbus.pipeline.image.geometry.ScaleJitter;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.recipe.step.StepType;
import java.util.List;

/** The steps of torchvision's references for detection and segmentation, and YOLO's letterbox. */
final class DetectionSteps {
  static final StepType<ImageStep> SANITIZE =
      ImageSteps.step(
          "SanitizeBoundingBoxes",
          "min_size min_area",
          o ->
              new ImageStep.BoxFilter(
                  o.number("min_size", 0, ImageSteps.LARGE, 1),
                  o.number("min_area", 0, ImageSteps.LARGE, 1)));

  private static final List<Double> OVERLAPS = List.of(0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0);
  private static final int LETTERBOX_GREY = 114;

  private DetectionSteps() {}

  static List<StepType<ImageStep>> all() {
    return List.of(
        geometric(
            "Letterbox",
            "size fill interpolation",
            o ->
                new Letterbox(
                    GeometrySteps.size(o),
                    filter(o),
                    new Border(Border.Mode.CONSTANT, ImageSteps.fill(o, LETTERBOX_GREY)))),
        geometric("RandomResize", "min_size max_size interpolation", DetectionSteps::resize)
            .random(),
        geometric(
                "RandomShortestSize",
                "min_size max_size interpolation",
                DetectionSteps::shortestSize)
            .random(),
        geometric(
                "ScaleJitter", "target_size scale_range interpolation", DetectionSteps::scaleJitter)
            .random(),
        geometric(
                "RandomZoomOut",
                "fill side_range",
                o ->
                    new RandomZoomOut(
                        o.range("side_range", 1, 100, new Range(1, 4)),
                        new Border(Border.Mode.CONSTANT, ImageSteps.fill(o, 0))))
            .random()
            .byChance(0.5),
        ImageSteps.step(
                "RandomIoUCrop",
                "min_scale max_scale min_aspect_ratio max_aspect_ratio sampler_options trials",
                DetectionSteps::iouCrop)
            .random()
            .byChance(1),
        // Its p is the chance of each change, and not that of the step.
        ImageSteps.step(
                "RandomPhotometricDistort",
                "brightness contrast saturation hue p",
                DetectionSteps::distort)
            .random(),
        SANITIZE);
  }

  private static Filter filter(StepOptions o) {
    return ImageSteps.filter(o, Filter.BILINEAR);
  }

  private static int anyCount(StepOptions o, String name) {
    return Math.max(1, o.get(name).items().size());
  }

  private static GeometryOp resize(StepOptions o) {
    int least = o.integer("min_size", 1, Size.MAX_SIDE);
    return new RandomResize(least, o.integer("max_size", least + 1, 2 * Size.MAX_SIDE), filter(o));
  }

  private static GeometryOp shortestSize(StepOptions o) {
    return new RandomShortestSize(
        o.integers("min_size", 1, Size.MAX_SIDE, anyCount(o, "min_size")),
        o.integer("max_size", 1, 2 * Size.MAX_SIDE, Integer.MAX_VALUE),
        filter(o));
  }

  /** Unlike all other sizes of torchvision, this one has the width first. */
  private static GeometryOp scaleJitter(StepOptions o) {
    List<Integer> sides = o.integers("target_size", 1, Size.MAX_SIDE, 1, 2);
    return new ScaleJitter(
        new Size(sides.getFirst(), sides.getLast()),
        o.range("scale_range", 0.001, 100, new Range(0.1, 2)),
        filter(o));
  }

  private static ImageStep iouCrop(StepOptions o) {
    return new RandomIouCrop(
        bounds(o, "scale", 1, new Range(0.3, 1)),
        bounds(o, "aspect_ratio", 1000, new Range(0.5, 2)),
        o.has("sampler_options")
            ? o.numbers("sampler_options", 0, ImageSteps.LARGE, anyCount(o, "sampler_options"))
            : OVERLAPS,
        o.integer("trials", 1, 1000, 40));
  }

  private static Range bounds(StepOptions o, String name, double most, Range usual) {
    Range range =
        new Range(
            o.number("min_" + name, 0, most, usual.low()),
            o.number("max_" + name, 0, most, usual.high()));
    if (range.low() > range.high()) {
      throw o.mistake("has a min_%s above its max_%1$s. Lower it".formatted(name));
    }
    return range;
  }

  private static ImageStep distort(StepOptions o) {
    return new ImageStep.Pixelwise(
        new PhotometricDistort(
            o.range("brightness", 0, 100, new Range(0.875, 1.125)),
            o.range("contrast", 0, 100, new Range(0.5, 1.5)),
            o.range("saturation", 0, 100, new Range(0.5, 1.5)),
            o.range("hue", -0.5, 0.5, new Range(-0.05, 0.05)),
            o.number("p", 0, 1, 0.5)));
  }
}
