package io.batchbus.pipeline.audio;

import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.pipeline.source.catalog.Segment;
import io.batchbus.source.BadSampleException;
import java.util.Locale;

/** Part of a recording, as if it were a file of its own. Times round down, as they do in NeMo. */
record AudioSegment(Codecs.AudioFile whole, Segment segment) implements Codecs.AudioFile {
  @Override
  public int rate() {
    return whole.rate();
  }

  @Override
  public int channels() {
    return whole.channels();
  }

  private long start() {
    return (long) (segment.offsetSeconds() * rate());
  }

  @Override
  public long length() throws BadSampleException {
    long rest = whole.length() - start();
    if (rest <= 0 && start() > 0) {
      throw new BadSampleException(
          String.format(
              Locale.ROOT,
              "its offset is %.2f seconds, and the file has only %.2f",
              segment.offsetSeconds(),
              (double) whole.length() / rate()));
    }
    return segment.durationSeconds() > 0
        ? Math.min(rest, (long) (segment.durationSeconds() * rate()))
        : rest;
  }

  @Override
  public void read(long from, int count, float[][] channels, int at) throws BadSampleException {
    whole.read(start() + from, count, channels, at);
  }

  @Override
  public void close() {
    whole.close();
  }
}
