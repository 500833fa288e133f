package io.batchbus.pipeline.image;

import io.batchbus.ElementType;
import io.batchbus.pipeline.image.color.ColorOps;
import io.batchbus.pipeline.image.color.PixelOp;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.geometry.Geometry;
import io.batchbus.pipeline.image.geometry.GeometryOp;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.image.resample.ResamplePlan;
import io.batchbus.pipeline.timing.StageTimer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * One outcome of a chain's chances for one picture. It is drawn before decoding, so that only what
 * it needs is decoded, and can be rendered from each frame of a clip. One thread reuses it.
 *
 * <p>Neighbouring changes of geometry fold into one pass over the pixels. A change of pixels, or a
 * second resize, ends the pass.
 */
public final class ImageView {
  private static final long MAX_PIXELS = 1 << 26;

  /** A resampling, and what is done to its result. */
  record Pass(Geometry geometry, List<PixelOp> paints) {}

  /** A rectangle to cover, with a value that is before or after Normalize. */
  record Patch(Region region, RandomErasing step, boolean isNormalized) {}

  final List<Pass> passes = new ArrayList<>();
  final List<Patch> patches = new ArrayList<>();
  final ResamplePlan firstBlend = new ResamplePlan();
  final Normalize output;
  final TensorWriter writer;
  long paintSeed;
  private final ImageChain chain;

  public ImageView(ImageChain chain) {
    this.chain = chain;
    output = chain.type() == ElementType.UINT8 ? Normalize.LEVELS : chain.normalize();
    writer = new TensorWriter(chain);
  }

  /** Draws anew for a picture of that size, and returns the geometry of the last pass. */
  public Geometry draw(int width, int height, SampleRandom random) throws BadSampleException {
    passes.clear();
    patches.clear();
    Geometry geometry = Geometry.whole(width, height);
    List<PixelOp> paints = new ArrayList<>();
    boolean isNormalized = false;
    for (ImageStep step : chain.steps().draw(random)) {
      switch (step) {
        case ImageStep.Moving(GeometryOp move) -> {
          if (!paints.isEmpty() || (move.resizes() && !geometry.canResize())) {
            passes.add(new Pass(requireSane(geometry), paints));
            geometry = Geometry.whole((int) geometry.width(), (int) geometry.height());
            paints = new ArrayList<>();
          }
          geometry = move.apply(geometry, random);
        }
        case ImageStep.Painting(PixelOp paint) -> paints.add(timed(paint, step));
        case ImageStep.Greying _ -> paints.add(timed((image, _) -> ColorOps.grey(image), step));
        case ImageStep.Scaling _ -> isNormalized = true;
        case RandomErasing erasing -> {
          Optional<Region> box =
              erasing.draw((int) geometry.width(), (int) geometry.height(), random);
          if (box.isPresent()) {
            patches.add(new Patch(box.get(), erasing, isNormalized));
          }
        }
        case Clip _ -> {}
      }
    }
    passes.add(new Pass(geometry, paints));
    paintSeed = random.nextLong();
    return geometry;
  }

  private PixelOp timed(PixelOp paint, ImageStep step) {
    return !StageTimer.areOn()
        ? paint
        : (image, random) -> {
          paint.apply(image, random);
          StageTimer.end(chain.steps().nameOf(step));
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

  /** Gets ready to be rendered, and returns the part of the picture that that needs. */
  public Region prepare() {
    return firstBlend.prepare(
        passes.getFirst().geometry(), isDirect(0) ? output : Normalize.LEVELS);
  }

  /** Returns whether that pass goes straight into the tensor. */
  boolean isDirect(int pass) {
    return pass == passes.size() - 1 && passes.get(pass).paints().isEmpty();
  }
}
