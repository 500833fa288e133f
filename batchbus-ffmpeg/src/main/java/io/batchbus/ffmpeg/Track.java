package io.batchbus.ffmpeg;

import io.batchbus.pipeline.codec.SampleFile;
import io.batchbus.source.BadSampleException;
import java.util.Objects;
import org.bytedeco.ffmpeg.avutil.AVFrame;
import org.jspecify.annotations.Nullable;

/** A file's audio or video, frame by frame. It starts with its first frame decoded. */
final class Track implements AutoCloseable {
  private final SampleFile file;
  private final int mediaType;
  private @Nullable Demuxer demuxer;
  private @Nullable Decoder decoder;

  Track(SampleFile file, int mediaType) throws BadSampleException {
    this.file = file;
    this.mediaType = mediaType;
    rewind();
  }

  /** Opens the file again. A jump to the start would not always skip what the first frames do. */
  void rewind() throws BadSampleException {
    close();
    try {
      demuxer = new Demuxer(file, mediaType);
      decoder = Decoder.of(demuxer.stream);
      if (!next()) {
        throw new BadSampleException("nothing in it can be decoded");
      }
    } catch (BadSampleException | RuntimeException e) {
      close();
      throw e;
    }
  }

  Demuxer demuxer() {
    return Objects.requireNonNull(demuxer);
  }

  Decoder decoder() {
    return Objects.requireNonNull(decoder);
  }

  AVFrame frame() {
    return decoder().frame;
  }

  boolean next() throws BadSampleException {
    return decoder().next(demuxer());
  }

  /** Decodes a frame from about that time or before it, and returns whether there was one. */
  boolean jump(long time) throws BadSampleException {
    decoder().flush(true);
    return demuxer().seek(time) && next();
  }

  @Override
  public void close() {
    if (decoder != null) {
      decoder.close();
    }
    if (demuxer != null) {
      demuxer.close();
    }
    decoder = null;
    demuxer = null;
  }
}
