package io.batchbus.pipeline.resample;

import io.batchbus.ElementType;
import io.batchbus.pipeline.decode.Pixels;
import io.batchbus.pipeline.decode.Region;
import io.batchbus.pipeline.transform.Geometry;
import io.batchbus.pipeline.transform.Normalize;
import io.batchbus.pipeline.transform.Size;
import java.lang.foreign.MemorySegment;

/**
 * Resizes, pads, flips and normalises in one pass, from decoded pixels into a planar tensor.
 * Nothing but one line and one output row is ever stored.
 *
 * <p>Vectors beat plain loops once they are compiled, but that takes a second, during which they
 * crawl. So a resampler starts on plain loops. When it has been in use for a while it races the two
 * on a row now and then, which gets the vectors compiled, until they win.
 */
public final class Resampler {
  private static final long RACE_AFTER_NS = 300_000_000L;
  private static final boolean HAS_VECTORS =
      ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent();
  private static final int ROWS_PER_RACE = 32;
  private static final int WINS_IN_A_ROW = 8;

  private final Blend blend;
  private final PlanarWriter writer;
  private final PlainKernels plain = new PlainKernels();
  private long plainNs;
  private long rows;
  private int wins;

  /** Makes a resampler for one thread. */
  public Resampler(Size size, ElementType type, Normalize normalize) {
    blend = new Blend(size, type, normalize);
    writer = new PlanarWriter(size, type);
  }

  /** Gets ready for one image, and returns the part of it that {@link #write} needs. */
  public Region prepare(Geometry geometry) {
    return blend.prepare(geometry);
  }

  public void write(Pixels source, MemorySegment tensor) {
    for (int y = 0; y < blend.height; y++) {
      if (wins == WINS_IN_A_ROW) {
        blendOnVectors(source, y);
      } else {
        warmUp(source, y);
      }
      for (int channel = 0; channel < 3; channel++) {
        writer.write(blend.outputRow, channel * blend.capacity, tensor, channel, y);
      }
    }
  }

  private void blendOnVectors(Pixels source, int y) {
    VectorKernels.blendRows(blend, source, y);
    VectorKernels.blendColumns(blend);
  }

  private void warmUp(Pixels source, int y) {
    long startNs = System.nanoTime();
    plain.blendRows(blend, source, y);
    plain.blendColumns(blend);
    long middleNs = System.nanoTime();
    plainNs += middleNs - startNs;
    if (HAS_VECTORS && plainNs > RACE_AFTER_NS && rows++ % ROWS_PER_RACE == 0) {
      blendOnVectors(source, y);
      wins = System.nanoTime() - middleNs < middleNs - startNs ? wins + 1 : 0;
    }
  }
}
