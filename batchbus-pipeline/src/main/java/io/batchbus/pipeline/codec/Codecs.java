package io.batchbus.pipeline.codec;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.source.BadSampleException;
import java.util.Map;
import java.util.ServiceLoader;

/** Decodes audio and video, in a module that is loaded only when a recipe has them. */
public interface Codecs {
  static Codecs load() {
    return ServiceLoader.load(Codecs.class)
        .findFirst()
        .orElseThrow(
            () ->
                new BatchbusException(
                    "audio and video need the module io.batchbus:batchbus-ffmpeg. Add it to the class path"));
  }

  /** Throws a {@link BatchbusException} if the platform cannot run the decoders. */
  Decoders newDecoders();

  Map<String, Long> counters();

  /** One thread's decoders. It has one file open at a time. */
  interface Decoders extends AutoCloseable {
    AudioFile openAudio(SampleFile file) throws BadSampleException;

    VideoFile openVideo(SampleFile file) throws BadSampleException;

    /**
     * Changes the rate of one channel. The first output is at the time of the first input.
     *
     * @param skipped how many outputs are left out before the first that is kept
     */
    void resample(FloatSlice from, int fromRate, FloatSlice to, int toRate, int skipped);

    @Override
    void close();
  }

  /** Part of an array. */
  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  record FloatSlice(float[] values, int start, int count) {}

  /** An audio file. */
  interface AudioFile extends AutoCloseable {
    int rate();

    int channels();

    /** Returns the samples that each channel decodes to, whatever a header says. */
    long length() throws BadSampleException;

    /** Decodes part of it, from -1 to 1, into each channel's array from {@code at} on. */
    void read(long from, int count, float[][] channels, int at) throws BadSampleException;

    @Override
    void close();
  }

  /** A video file. Its frames have the size of the first. */
  interface VideoFile extends AutoCloseable {
    int width();

    int height();

    /** Returns how it should be turned, as EXIF numbers that. */
    int orientation();

    int length();

    /** Returns a frame, which is valid until the next. Rising numbers are cheapest. */
    Pixels frame(int number) throws BadSampleException;

    @Override
    void close();
  }
}
