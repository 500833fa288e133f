package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.color.Canvas;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.geometry.Geometry;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.image.resample.ResamplePlan;
import io.batchbus.pipeline.image.resample.Resampler;
import io.batchbus.pipeline.sample.StageTimer;
import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.SampleRandom;
import java.lang.foreign.MemorySegment;

/** Turns pixels into tensors, for one thread. */
public final class Renderer implements AutoCloseable {
  private final Resampler resampler = new Resampler();
  private final ResamplePlan laterPlan = new ResamplePlan();
  private final Canvas canvas = new Canvas();
  private final Scratch between = new Scratch();

  /** Takes the region that the view asked for. */
  public void render(ImageView view, Pixels region, MemorySegment tensor) {
    SampleRandom random = new SampleRandom(view.pixelOpSeed);
    Geometry last = view.passes.getLast().geometry();
    view.writer.start(
        tensor, (int) last.width(), (int) last.height(), view.erasedBoxes, random.fork());
    ResamplePlan plan = view.firstPlan;
    Pixels source = region;
    for (int number = 0; number < view.passes.size(); number++) {
      ImageView.Pass pass = view.passes.get(number);
      Geometry geometry = pass.geometry();
      if (number > 0) {
        plan = laterPlan;
        Normalize scale = view.isDirect(number) ? view.output : Normalize.LEVELS;
        source = canvas.copyTo(between).part(plan.prepare(geometry, scale));
      }
      if (view.isDirect(number)) {
        resampler.write(plan, source, view.writer);
        StageTimer.end("crop, resize, flip, normalise");
        return;
      }
      resampler.write(plan, source, canvas.resize((int) geometry.width(), (int) geometry.height()));
      StageTimer.end("crop, resize, flip");
      pass.pixelOps().forEach(op -> op.apply(canvas, random));
    }
    canvas.writeTo(view.writer, view.output);
    StageTimer.end("normalise");
  }

  @Override
  public void close() {
    between.close();
  }
}
