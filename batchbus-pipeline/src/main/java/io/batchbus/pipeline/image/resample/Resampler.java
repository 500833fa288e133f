package io.batchbus.pipeline.image.resample;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.pipeline.image.decode.NativeLibrary;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.storage.Scratch;
import java.lang.foreign.MemorySegment;
import java.util.Optional;

/**
 * Resizes, pads, flips and normalises in one pass, from decoded pixels into rows of floats. It is
 * one thread's way to {@code resample.c}.
 *
 * <pre>
 * struct resampling:
 *   0 pixels   8 row_bytes   16 down_first   24 down_count   32 down_weights   40 across_first
 *  48 across_weights   56 line   64 output   72 row_floats   80 channel_floats   88 source_width
 *  92 across_taps   96 width   100 capacity   104 height   108 first_row   112 end_row
 * 116 max_lanes   120 scale[3]   132 bias[3]
 * </pre>
 */
public final class Resampler implements AutoCloseable {
  static final int MAX_LANES = 16;

  private static final int PIXELS = 0;
  private static final int ROW_BYTES = 8;
  private static final int DOWN_FIRST = 16;
  private static final int DOWN_COUNT = 24;
  private static final int DOWN_WEIGHTS = 32;
  private static final int ACROSS_FIRST = 40;
  private static final int ACROSS_WEIGHTS = 48;
  private static final int LINE = 56;
  private static final int OUTPUT = 64;
  private static final int ROW_FLOATS = 72;
  private static final int CHANNEL_FLOATS = 80;
  private static final int SOURCE_WIDTH = 88;
  private static final int FIRST_ROW = 108;
  private static final int END_ROW = 112;
  private static final int SCALE = 120;
  private static final int BIAS = 132;
  private static final int STRUCT_BYTES = 192;
  private static final int ROWS_PER_CALL = 8;

  private final MemorySegment function = NativeLibrary.function("resample");
  private final Scratch scratch = new Scratch();
  private final int maxLanes;
  private MemorySegment job = MemorySegment.NULL;
  private long used;

  public Resampler() {
    this(MAX_LANES);
  }

  Resampler(int maxLanes) {
    this.maxLanes = maxLanes;
  }

  /** Takes the part of the source that the plan asked for, in native memory. */
  public void write(ResamplePlan plan, Pixels source, RowSink sink) {
    int rowFloats = 3 * plan.capacity;
    describe(plan, source, (long) ROWS_PER_CALL * rowFloats);
    Optional<MemorySegment> tensor = plan.hasFill ? Optional.empty() : sink.plainFloats();
    if (tensor.isPresent()) {
      run(0, plan.height, tensor.get(), plan.width, (long) plan.width * plan.height);
      return;
    }
    MemorySegment rows = job.asSlice(used);
    for (int y = 0; y < plan.height; y++) {
      if (y % ROWS_PER_CALL == 0) {
        run(y, Math.min(y + ROWS_PER_CALL, plan.height), rows, rowFloats, plan.capacity);
      }
      long at = (long) (y % ROWS_PER_CALL) * rowFloats * Float.BYTES;
      MemorySegment.copy(rows, JAVA_FLOAT, at, plan.outputRow, 0, rowFloats);
      plan.fillPadding(y);
      sink.accept(plan.outputRow, plan.capacity, y);
    }
  }

  /** Puts the struct and all that it points to into the scratch, with room for floats after it. */
  private void describe(ResamplePlan plan, Pixels source, long spareFloats) {
    Taps across = plan.across;
    Taps down = plan.down;
    int line = source.width() + across.maxCount + 3 * MAX_LANES;
    long numbers = (down.maxCount + 2L) * plan.height + (across.maxCount + 1L) * plan.capacity;
    job = scratch.take(STRUCT_BYTES + (numbers + line + spareFloats + 6 * MAX_LANES) * Float.BYTES);
    used = STRUCT_BYTES;
    job.set(JAVA_LONG, PIXELS, source.address());
    job.set(JAVA_LONG, ROW_BYTES, source.rowBytes());
    MemorySegment.copy(down.first, 0, job, JAVA_INT, add(DOWN_FIRST, plan.height), plan.height);
    MemorySegment.copy(down.count, 0, job, JAVA_INT, add(DOWN_COUNT, plan.height), plan.height);
    addWeights(DOWN_WEIGHTS, down);
    MemorySegment.copy(
        across.first, 0, job, JAVA_INT, add(ACROSS_FIRST, plan.capacity), plan.capacity);
    addWeights(ACROSS_WEIGHTS, across);
    var _ = add(LINE, line);
    int[] sizes = {
      source.width(), across.maxCount, plan.width, plan.capacity, plan.height, 0, 0, maxLanes
    };
    MemorySegment.copy(sizes, 0, job, JAVA_INT, SOURCE_WIDTH, sizes.length);
    MemorySegment.copy(plan.scale, 0, job, JAVA_FLOAT, SCALE, 3);
    MemorySegment.copy(plan.bias, 0, job, JAVA_FLOAT, BIAS, 3);
  }

  private void addWeights(int pointer, Taps taps) {
    int count = taps.maxCount * taps.first.length;
    MemorySegment.copy(taps.weights, 0, job, JAVA_FLOAT, add(pointer, count), count);
  }

  /** Makes that pointer point at room for that many numbers, and returns where it is. */
  private long add(int pointer, int count) {
    long start = used;
    job.set(JAVA_LONG, pointer, job.address() + start);
    used += (long) Math.ceilDiv(count, MAX_LANES) * MAX_LANES * Float.BYTES;
    return start;
  }

  private void run(int from, int to, MemorySegment output, long rowFloats, long channelFloats) {
    job.set(JAVA_LONG, OUTPUT, output.address());
    job.set(JAVA_LONG, ROW_FLOATS, rowFloats);
    job.set(JAVA_LONG, CHANNEL_FLOATS, channelFloats);
    job.set(JAVA_INT, FIRST_ROW, from);
    job.set(JAVA_INT, END_ROW, to);
    var _ = NativeLibrary.call(function, job);
  }

  @Override
  public void close() {
    scratch.close();
  }
}
