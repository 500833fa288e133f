package io.batchbus.ffmpeg;

import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.BadSampleException;
import java.util.List;
import org.bytedeco.ffmpeg.avutil.AVFrame;
import org.bytedeco.ffmpeg.global.avutil;
import org.bytedeco.ffmpeg.global.swscale;
import org.bytedeco.ffmpeg.swscale.SwsContext;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.DoublePointer;
import org.bytedeco.javacpp.IntPointer;
import org.bytedeco.javacpp.PointerPointer;
import org.jspecify.annotations.Nullable;

/** Turns one thread's video frames into pixels. */
final class RgbConverter implements AutoCloseable {
  private static final int FLAGS = swscale.SWS_BILINEAR;
  private static final int UNCHANGED = 1 << 16;
  private static final int ALIGNED_PIXELS = 16;

  private final Scratch scratch;
  private final AVFrame kept = avutil.av_frame_alloc();
  private final PointerPointer<BytePointer> planes = new PointerPointer<>(4);
  private final IntPointer strides = new IntPointer(0, 0, 0, 0);
  private @Nullable SwsContext context;
  private List<Integer> setFor = List.of();

  RgbConverter(Scratch scratch) {
    this.scratch = scratch;
    planes.zero();
  }

  /** Moves a frame's picture here, for {@link #ofKept}. */
  void keep(AVFrame frame) {
    avutil.av_frame_unref(kept);
    avutil.av_frame_move_ref(kept, frame);
  }

  Pixels ofKept(int width, int height) throws BadSampleException {
    return of(kept, width, height);
  }

  Pixels of(AVFrame frame, int width, int height) throws BadSampleException {
    List<Integer> wanted =
        List.of(
            frame.width(),
            frame.height(),
            frame.format(),
            frame.colorspace(),
            frame.color_range(),
            width,
            height);
    if (!wanted.equals(setFor)) {
      setFor = List.of();
      setUp(frame, width, height);
      setFor = wanted;
    }
    // The converter writes whole vectors.
    Pixels pixels =
        Pixels.in(scratch, Math.ceilDiv(width, ALIGNED_PIXELS) * ALIGNED_PIXELS, height);
    planes.put(0, Native.pointer(pixels.memory()));
    strides.put(0, (int) pixels.rowBytes());
    Native.check(
        swscale.sws_scale(
            context, frame.data(), frame.linesize(), 0, frame.height(), planes, strides),
        "cannot convert its colours");
    return pixels.part(new Region(0, 0, width, height));
  }

  private void setUp(AVFrame frame, int width, int height) throws BadSampleException {
    swscale.sws_freeContext(context);
    context =
        swscale.sws_getContext(
            frame.width(),
            frame.height(),
            frame.format(),
            width,
            height,
            avutil.AV_PIX_FMT_RGBA,
            FLAGS,
            null,
            null,
            (DoublePointer) null);
    if (context == null) {
      throw new BadSampleException("its pixels cannot be converted to RGB");
    }
    IntPointer matrix = swscale.sws_getCoefficients(frame.colorspace());
    int isFull = frame.color_range() == avutil.AVCOL_RANGE_JPEG ? 1 : 0;
    swscale.sws_setColorspaceDetails(context, matrix, isFull, matrix, 1, 0, UNCHANGED, UNCHANGED);
  }

  @Override
  public void close() {
    swscale.sws_freeContext(context);
    avutil.av_frame_free(kept);
    planes.close();
    strides.close();
  }
}
