package io.batchbus.ffmpeg;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import io.batchbus.source.BadSampleException;
import java.lang.foreign.MemorySegment;
import org.bytedeco.ffmpeg.avutil.AVFrame;
import org.bytedeco.ffmpeg.global.avutil;

/** Turns one thread's decoded audio frames into floats. */
final class FloatConverter {
  private short[] shorts = new short[0];
  private int[] ints = new int[0];
  private float[] values = new float[0];

  /** Where samples are wanted: those from {@code from} up to {@code to} go to {@code at} and on. */
  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  record Target(long from, long to, float[][] channels, int at) {}

  /** Copies what the target wants of a frame that starts at that sample. */
  void copy(AVFrame frame, long position, Target target) throws BadSampleException {
    long first = Math.max(position, target.from);
    int count = (int) (Math.min(position + frame.nb_samples(), target.to) - first);
    if (count <= 0) {
      return;
    }
    int channels = target.channels.length;
    if (frame.ch_layout().nb_channels() != channels) {
      throw new BadSampleException("the number of its channels changes on the way");
    }
    int format = avutil.av_get_packed_sample_fmt(frame.format());
    boolean isPlanar = format != frame.format() || channels == 1;
    int perSample = isPlanar ? 1 : channels;
    long bytes = (long) avutil.av_get_bytes_per_sample(format) * perSample;
    int at = target.at + (int) (first - target.from);
    for (int channel = 0; channel < channels; channel++) {
      if (isPlanar || channel == 0) {
        MemorySegment plane =
            Native.memory(frame.extended_data(channel), frame.nb_samples() * bytes);
        convert(plane.asSlice((first - position) * bytes), format, count * perSample);
      }
      float[] into = target.channels[channel];
      if (isPlanar) {
        System.arraycopy(values, 0, into, at, count);
      } else {
        for (int i = 0; i < count; i++) {
          into[at + i] = values[i * channels + channel];
        }
      }
    }
  }

  private void convert(MemorySegment from, int format, int count) throws BadSampleException {
    if (values.length < count) {
      shorts = new short[count];
      ints = new int[count];
      values = new float[count];
    }
    switch (format) {
      case avutil.AV_SAMPLE_FMT_S16 -> {
        MemorySegment.copy(from, JAVA_SHORT_UNALIGNED, 0, shorts, 0, count);
        for (int i = 0; i < count; i++) {
          values[i] = shorts[i] * 0x1p-15f;
        }
      }
      case avutil.AV_SAMPLE_FMT_S32 -> {
        MemorySegment.copy(from, JAVA_INT_UNALIGNED, 0, ints, 0, count);
        for (int i = 0; i < count; i++) {
          values[i] = (float) ints[i] * 0x1p-31f;
        }
      }
      case avutil.AV_SAMPLE_FMT_FLT -> {
        MemorySegment.copy(from, JAVA_FLOAT_UNALIGNED, 0, values, 0, count);
        requireFinite(count);
      }
      default -> {
        for (int i = 0; i < count; i++) {
          values[i] =
              switch (format) {
                case avutil.AV_SAMPLE_FMT_U8 ->
                    (Byte.toUnsignedInt(from.get(JAVA_BYTE, i)) - 128) * 0x1p-7f;
                case avutil.AV_SAMPLE_FMT_S64 ->
                    (float) from.getAtIndex(JAVA_LONG_UNALIGNED, i) * 0x1p-63f;
                default -> (float) from.getAtIndex(JAVA_DOUBLE_UNALIGNED, i);
              };
        }
        requireFinite(count);
      }
    }
  }

  /** One such sample would spoil every model that reads the stream. */
  private void requireFinite(int count) throws BadSampleException {
    for (int i = 0; i < count; i++) {
      if (!Float.isFinite(values[i])) {
        throw new BadSampleException("one of its samples is " + values[i]);
      }
    }
  }
}
