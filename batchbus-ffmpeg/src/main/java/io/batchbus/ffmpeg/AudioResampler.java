package io.batchbus.ffmpeg;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.pipeline.storage.Scratch;
import java.lang.foreign.MemorySegment;
import java.util.LinkedHashMap;
import java.util.List;
import org.bytedeco.ffmpeg.global.avutil;
import org.bytedeco.ffmpeg.global.swresample;
import org.bytedeco.ffmpeg.swresample.SwrContext;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.PointerPointer;

/** One thread's resamplers. Each keeps its filter, which is slow to make, for its two rates. */
final class AudioResampler implements AutoCloseable {
  private static final int MAX_KEPT = 8;

  private final LinkedHashMap<List<Integer>, SwrContext> contexts = new LinkedHashMap<>();
  private final PointerPointer<BytePointer> in = new PointerPointer<>(1);
  private final PointerPointer<BytePointer> out = new PointerPointer<>(1);
  private final Scratch input = new Scratch();
  private final Scratch output = new Scratch();

  void change(Codecs.FloatSlice from, int fromRate, Codecs.FloatSlice to, int toRate, int skipped) {
    SwrContext context =
        contexts.computeIfAbsent(List.of(fromRate, toRate), _ -> create(fromRate, toRate));
    int wanted = skipped + to.count();
    MemorySegment source = input.take((long) Float.BYTES * from.count());
    MemorySegment target = output.take((long) Float.BYTES * wanted);
    MemorySegment.copy(from.values(), from.start(), source, JAVA_FLOAT, 0, from.count());
    in.put(0, Native.pointer(source));
    out.put(0, Native.pointer(target));
    int made = swresample.swr_init(context);
    made = made < 0 ? made : swresample.swr_convert(context, out, wanted, in, from.count());
    if (made != wanted) {
      throw new IllegalStateException(
          "resampling from %d to %d Hz gave %d, not %d".formatted(fromRate, toRate, made, wanted));
    }
    MemorySegment.copy(
        target, JAVA_FLOAT, (long) Float.BYTES * skipped, to.values(), to.start(), to.count());
    if (contexts.size() > MAX_KEPT) {
      swresample.swr_free(contexts.pollFirstEntry().getValue());
    }
  }

  private static SwrContext create(int fromRate, int toRate) {
    SwrContext context = swresample.swr_alloc();
    for (String side : List.of("in", "out")) {
      avutil.av_opt_set(context, side + "_chlayout", "mono", 0);
      avutil.av_opt_set(context, side + "_sample_fmt", "fltp", 0);
    }
    avutil.av_opt_set_int(context, "in_sample_rate", fromRate, 0);
    avutil.av_opt_set_int(context, "out_sample_rate", toRate, 0);
    return context;
  }

  @Override
  public void close() {
    contexts.values().forEach(swresample::swr_free);
    in.close();
    out.close();
    input.close();
    output.close();
  }
}
