package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.color.Canvas;
import io.batchbus.pipeline.image.color.PixelOp;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Reduction;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.geometry.Geometry;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.image.resample.ResamplePlan;
import io.batchbus.pipeline.image.resample.Resampler;
import io.batchbus.pipeline.sample.StageTimer;
import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.SampleRandom;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.function.LongConsumer;

/**
 * Turns pixels into tensors, for one thread. Where views of one picture begin alike, as those of
 * two recipes often do, their common steps run once.
 */
public final class Renderer implements AutoCloseable {
  /** A view that has been drawn, the region that it asked for, and where it goes. */
  public record Request(
      ImageView view, Region region, MemorySegment tensor, LongConsumer spentNs) {}

  /** The canvas after that many stages of a view, for a later one. */
  private record Snapshot(ImageView view, int stages, Canvas canvas, SampleRandom random) {}

  private final Resampler resampler = new Resampler();
  private final ResamplePlan laterPlan = new ResamplePlan();
  private final Canvas canvas = new Canvas();
  private final Scratch between = new Scratch();
  private final List<Snapshot> snapshots = new ArrayList<>();
  private final List<Canvas> spareCanvases = new ArrayList<>();

  /** {@code picture} gives a region's pixels, which need to last only until its next call. */
  public void render(List<Request> requests, Function<Region, Pixels> picture) {
    snapshots.clear();
    for (int i = 0; i < requests.size(); i++) {
      long startNs = System.nanoTime();
      render(requests.get(i), picture, requests.subList(i + 1, requests.size()));
      requests.get(i).spentNs().accept(System.nanoTime() - startNs);
    }
  }

  private void render(Request request, Function<Region, Pixels> picture, List<Request> later) {
    ImageView view = request.view();
    SampleRandom random = new SampleRandom(view.pixelOpSeed);
    Geometry last = view.passes.getLast().geometry();
    view.writer.start(
        request.tensor(), (int) last.width(), (int) last.height(), view.erasedBoxes, random.fork());
    if (view.isDirect(0)) {
      writeDirectly(view.firstPlan, picture.apply(request.region()), view);
      return;
    }
    random = firstPass(request, picture, random, later);
    for (int number = 1; number < view.passes.size(); number++) {
      ImageView.Pass pass = view.passes.get(number);
      Normalize scale = view.isDirect(number) ? view.output : Normalize.LEVELS;
      Pixels source =
          canvas.copyTo(between).part(laterPlan.prepare(pass.geometry(), Reduction.NONE, scale));
      if (view.isDirect(number)) {
        writeDirectly(laterPlan, source, view);
        return;
      }
      resample(laterPlan, source, pass.geometry());
      for (PixelOp op : pass.pixelOps()) {
        op.apply(canvas, random);
      }
    }
    canvas.writeTo(view.writer, view.output);
    StageTimer.end("normalise");
  }

  /** Its stages are the resampling and then each change of pixels. Returns the numbers after it. */
  private SampleRandom firstPass(
      Request request, Function<Region, Pixels> picture, SampleRandom fresh, List<Request> later) {
    ImageView view = request.view();
    ImageView.Pass pass = view.passes.getFirst();
    SampleRandom random = fresh;
    int done = 0;
    for (Snapshot snapshot : snapshots) {
      if (snapshot.stages() > done && view.commonStages(snapshot.view()) >= snapshot.stages()) {
        done = snapshot.stages();
        canvas.copyFrom(snapshot.canvas());
        random = done == 1 ? fresh : snapshot.random().copy();
      }
    }
    for (int stage = done + 1; stage <= pass.pixelOps().size() + 1; stage++) {
      if (stage == 1) {
        resample(view.firstPlan, picture.apply(request.region()), pass.geometry());
      } else {
        pass.pixelOps().get(stage - 2).apply(canvas, random);
      }
      keepIfWanted(view, stage, random, later);
    }
    return random;
  }

  private void keepIfWanted(ImageView view, int stages, SampleRandom random, List<Request> later) {
    if (later.stream().anyMatch(other -> view.commonStages(other.view()) == stages)) {
      if (spareCanvases.size() == snapshots.size()) {
        spareCanvases.add(new Canvas());
      }
      Canvas copy = spareCanvases.get(snapshots.size());
      copy.copyFrom(canvas);
      snapshots.add(new Snapshot(view, stages, copy, random.copy()));
    }
  }

  private void resample(ResamplePlan plan, Pixels source, Geometry geometry) {
    resampler.write(plan, source, canvas.resize((int) geometry.width(), (int) geometry.height()));
    StageTimer.end("crop, resize, flip");
  }

  private void writeDirectly(ResamplePlan plan, Pixels source, ImageView view) {
    resampler.write(plan, source, view.writer);
    StageTimer.end("crop, resize, flip, normalise");
  }

  @Override
  public void close() {
    resampler.close();
    between.close();
  }
}
