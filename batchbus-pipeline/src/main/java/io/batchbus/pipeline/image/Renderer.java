package io.batchbus.pipeline.image;

import io.batchbus.pipeline.decode.Pixels;
import io.batchbus.pipeline.decode.Scratch;
import io.batchbus.pipeline.geometry.Geometry;
import io.batchbus.pipeline.paint.Canvas;
import io.batchbus.pipeline.resample.Blend;
import io.batchbus.pipeline.resample.Normalize;
import io.batchbus.pipeline.resample.Resampler;
import io.batchbus.pipeline.timing.Laps;
import io.batchbus.source.SampleRandom;
import java.lang.foreign.MemorySegment;

/** Turns pixels into tensors, for one thread. */
public final class Renderer implements AutoCloseable {
  private final Resampler resampler = new Resampler();
  private final Blend laterBlend = new Blend();
  private final Canvas canvas = new Canvas();
  private final Scratch between = new Scratch();

  public Renderer() {}

  /** Takes the region that the view asked for. */
  public void render(View view, Pixels region, MemorySegment tensor) {
    SampleRandom random = new SampleRandom(view.paintSeed);
    Geometry last = view.passes.getLast().geometry();
    view.writer.start(tensor, (int) last.width(), (int) last.height(), view.patches, random.fork());
    Blend blend = view.firstBlend;
    Pixels source = region;
    for (int number = 0; number < view.passes.size(); number++) {
      View.Pass pass = view.passes.get(number);
      Geometry geometry = pass.geometry();
      if (number > 0) {
        blend = laterBlend;
        Normalize scale = view.isDirect(number) ? view.output : Normalize.LEVELS;
        source = canvas.copyTo(between).part(blend.prepare(geometry, scale));
      }
      if (view.isDirect(number)) {
        resampler.write(blend, source, view.writer);
        Laps.end("crop, resize, flip, normalise");
        return;
      }
      resampler.write(
          blend, source, canvas.resize((int) geometry.width(), (int) geometry.height()));
      Laps.end("crop, resize, flip");
      pass.paints().forEach(paint -> paint.apply(canvas, random));
    }
    canvas.writeTo(view.writer, view.output);
    Laps.end("normalise");
  }

  @Override
  public void close() {
    between.close();
  }
}
