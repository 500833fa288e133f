package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.color.ColorOps;
import io.batchbus.pipeline.image.color.PixelOp;
import io.batchbus.pipeline.image.decode.Reduction;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.geometry.Border;
import io.batchbus.pipeline.image.geometry.Filter;
import io.batchbus.pipeline.image.geometry.Geometry;
import io.batchbus.pipeline.image.geometry.GeometryOp;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.image.resample.ResamplePlan;
import io.batchbus.pipeline.recipe.step.StepSequence;
import io.batchbus.pipeline.sample.StageTimer;
import io.batchbus.pipeline.source.catalog.Box;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * The random choices of a chain for one picture. It is drawn before decoding, so that only what it
 * needs is decoded, and can be rendered from each frame of a clip. One thread reuses it.
 *
 * <p>Neighbouring changes of geometry fold into one pass over the pixels. A change of pixels, or a
 * second resize, ends the pass.
 */
public final class ImageView {
  private static final long MAX_PIXELS = 1 << 26;

  /** A reduced picture keeps at least this many pixels for each of the view's, on each side. */
  private static final double MIN_SHRINKAGE = 3;

  /** Added to a view's place among the random numbers, it is beyond those of all views. */
  private static final int PIXEL_OPS_PLACE = 1 << 16;

  /** A resampling, and what is done to its result. */
  record Pass(Geometry geometry, List<PixelOp> pixelOps) {}

  final List<Pass> passes = new ArrayList<>();
  final List<RandomErasing.Box> erasedBoxes = new ArrayList<>();
  final ResamplePlan firstPlan = new ResamplePlan();
  final Normalize output;
  final TensorWriter writer;
  final GeometryTrace trace = new GeometryTrace();
  long pixelOpSeed;
  private final ImageChain chain;

  /** As they are written, the steps that change the pixels of the first pass. */
  private final List<String> firstSteps = new ArrayList<>();

  public ImageView(ImageChain chain) {
    this.chain = chain;
    output = chain.isFromLevels() ? Normalize.LEVELS : chain.scaling();
    writer = new TensorWriter(chain);
  }

  /** Draws anew for a picture of that size, and returns the geometry of the last pass. */
  public Geometry draw(Size picture, SampleRandom random) throws BadSampleException {
    return draw(picture, Optional.empty(), random);
  }

  /** With boxes, which may be none, its {@link #trace} is complete once it has been rendered. */
  Geometry draw(Size picture, Optional<List<Box>> boxes, SampleRandom random)
      throws BadSampleException {
    trace.clear();
    passes.clear();
    erasedBoxes.clear();
    firstSteps.clear();
    pixelOpSeed = random.at(PIXEL_OPS_PLACE).nextLong();
    Geometry geometry = Geometry.whole(picture.width(), picture.height());
    List<PixelOp> pixelOps = new ArrayList<>();
    boolean isNormalized = false;
    for (StepSequence.Step<ImageStep> step : chain.steps().draw(random)) {
      if (endsPass(step.op(), geometry, pixelOps)) {
        endPass(requireSane(geometry), pixelOps);
        geometry = Geometry.whole((int) geometry.width(), (int) geometry.height());
        pixelOps = new ArrayList<>();
      }
      switch (step.op()) {
        case ImageStep.Geometric(GeometryOp op) -> geometry = op.apply(geometry, random);
        case RandomIouCrop crop -> geometry = crop(crop, geometry, boxes.orElse(List.of()), random);
        case ImageStep.BoxFilter filter ->
            trace.filter(
                pixelOps.isEmpty()
                    ? geometry
                    : Geometry.whole((int) geometry.width(), (int) geometry.height()),
                filter::keeps);
        case ImageStep.Pixelwise(PixelOp op) ->
            add(timed(op, step.name()), geometry, pixelOps, boxes.isPresent());
        case ImageStep.Grayscale _ ->
            add(timed((image, _) -> ColorOps.grey(image), step.name()), geometry, pixelOps, false);
        case ImageStep.Normalization _ -> isNormalized = true;
        case RandomErasing erasing ->
            erasedBoxes.addAll(
                erasing.draw(
                    (int) geometry.width(), (int) geometry.height(), isNormalized, random));
        case ImageStep.External _ -> {}
      }
      // A step that another view has run would leave no trace in this one.
      if (passes.isEmpty() && pixelOps.size() > firstSteps.size() && boxes.isEmpty()) {
        firstSteps.add(step.text());
      }
    }
    endPass(geometry, pixelOps);
    return geometry;
  }

  private static boolean endsPass(ImageStep step, Geometry geometry, List<PixelOp> pixelOps) {
    return step instanceof ImageStep.Geometric(GeometryOp op)
        ? !pixelOps.isEmpty() || !op.foldsInto(geometry)
        : step instanceof RandomIouCrop && !pixelOps.isEmpty();
  }

  private void endPass(Geometry geometry, List<PixelOp> pixelOps) {
    if (pixelOps.isEmpty()) {
      trace.resample(geometry);
    }
    passes.add(new Pass(geometry, pixelOps));
  }

  private void add(PixelOp op, Geometry geometry, List<PixelOp> pixelOps, boolean isTraced) {
    if (pixelOps.isEmpty()) {
      trace.resample(geometry);
    }
    pixelOps.add(isTraced ? trace.follow(op, geometry) : op);
  }

  private Geometry crop(RandomIouCrop step, Geometry image, List<Box> stored, SampleRandom random) {
    List<Box> boxes =
        trace.move(stored).stream().map(image::place).filter(box -> !box.isEmpty()).toList();
    Optional<Region> drawn = step.draw(image.width(), image.height(), boxes, random);
    drawn.ifPresent(crop -> trace.filter(image, box -> RandomIouCrop.holdsCentre(crop, box)));
    return drawn
        .map(crop -> image.crop(crop.left(), crop.top(), crop.width(), crop.height()))
        .orElse(image);
  }

  private static PixelOp timed(PixelOp op, String name) {
    return !StageTimer.areOn()
        ? op
        : (image, random) -> {
          op.apply(image, random);
          StageTimer.end(name);
        };
  }

  private static Geometry requireSane(Geometry geometry) throws BadSampleException {
    if (geometry.width() * geometry.height() > MAX_PIXELS) {
      throw new BadSampleException(
          "between two steps it would have %d x %d pixels, and the limit is %s. Crop it earlier"
              .formatted(geometry.width(), geometry.height(), Units.count(MAX_PIXELS)));
    }
    return geometry;
  }

  /** Returns how many times smaller the picture may be, with hardly any effect on the view. */
  double maxReduction() {
    Geometry first = passes.getFirst().geometry();
    // A reduction is least exact in the outermost pixels, which this padding repeats.
    return first.filter() == Filter.NEAREST || first.border().mode() == Border.Mode.EDGE
        ? 1
        : Math.min(first.x().shrinkage(), first.y().shrinkage()) / MIN_SHRINKAGE;
  }

  /**
   * Gets ready to be rendered from that size of the picture, and returns the part that it needs.
   */
  public Region prepare(Reduction reduction) {
    return firstPlan.prepare(
        passes.getFirst().geometry(), reduction, isDirect(0) ? output : Normalize.LEVELS);
  }

  /** Counts the first pass's resampling, and each change of pixels, that both views begin with. */
  int commonStages(ImageView other) {
    if (isDirect(0)
        || other.isDirect(0)
        || !passes.getFirst().geometry().equals(other.passes.getFirst().geometry())) {
      return 0;
    }
    int steps = 0;
    while (pixelOpSeed == other.pixelOpSeed
        && steps < Math.min(firstSteps.size(), other.firstSteps.size())
        && firstSteps.get(steps).equals(other.firstSteps.get(steps))) {
      steps++;
    }
    return 1 + steps;
  }

  /** Returns whether that pass goes straight into the tensor. */
  boolean isDirect(int pass) {
    return pass == passes.size() - 1 && passes.get(pass).pixelOps().isEmpty();
  }
}
