package io.batchbus.ffmpeg;

import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.source.BadSampleException;
import java.lang.foreign.MemorySegment;
import java.util.Optional;
import java.util.concurrent.atomic.LongAdder;
import org.bytedeco.ffmpeg.global.avcodec;
import org.bytedeco.ffmpeg.global.avutil;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Pointer;

/** A FLAC file, of which only the frames that are asked for are read. */
final class FlacAudio implements Codecs.AudioFile {
  private static final int ID3_V1_BYTES = 128;

  private final FlacFrames frames;
  private final FlacFrames.FrameHeader first;
  private final FloatConverter floats;
  private final MediaMetadataCache metadata;
  private final LongAdder decoded;
  private final Decoder decoder;
  private long length = -1;

  FlacAudio(
      FlacFrames frames, FloatConverter floats, MediaMetadataCache metadata, LongAdder decoded)
      throws BadSampleException {
    this.frames = frames;
    this.floats = floats;
    this.metadata = metadata;
    this.decoded = decoded;
    first = frames.first();
    decoder =
        new Decoder(
            avcodec.AV_CODEC_ID_FLAC,
            context -> {
              Pointer info =
                  avutil.av_mallocz(FlacFrames.INFO_BYTES + avcodec.AV_INPUT_BUFFER_PADDING_SIZE);
              Native.memory(info, FlacFrames.INFO_BYTES)
                  .copyFrom(MemorySegment.ofBuffer(frames.info));
              context.extradata(new BytePointer(info)).extradata_size(FlacFrames.INFO_BYTES);
              context.request_sample_fmt(avutil.AV_SAMPLE_FMT_S32P);
            });
  }

  @Override
  public int rate() {
    return frames.rate;
  }

  @Override
  public int channels() {
    return frames.channels;
  }

  @Override
  public long length() throws BadSampleException {
    if (length < 0) {
      length = metadata.of(frames.file, () -> new long[] {measure()})[0];
    }
    return length;
  }

  private long measure() throws BadSampleException {
    FlacFrames.FrameHeader last = frames.last();
    if (last.end() - first.first() < Math.max(1, frames.claimedLength)) {
      throw new BadSampleException(
          "the file is cut off: it has %d samples, and its header says %d. If it was trimmed on purpose, encode it again"
              .formatted(last.end() - first.first(), frames.claimedLength));
    }
    try {
      decode(last, Optional.empty());
    } catch (BadSampleException e) {
      throw Containers.cutOff();
    }
    return last.end() - first.first();
  }

  @Override
  public void read(long from, int count, float[][] channels, int at) throws BadSampleException {
    FloatConverter.Target target =
        new FloatConverter.Target(first.first() + from, first.first() + from + count, channels, at);
    FlacFrames.FrameHeader frame =
        frames.containing(target.from(), first, first.first() + length());
    while (true) {
      Optional<FlacFrames.FrameHeader> next = frames.after(frame);
      decode(frame, next);
      floats.copy(decoder.frame, frame.first(), target);
      if (frame.end() >= target.to()) {
        return;
      }
      frame = next.orElseThrow(() -> new BadSampleException("it is damaged: a frame is missing"));
    }
  }

  private void decode(FlacFrames.FrameHeader frame, Optional<FlacFrames.FrameHeader> next)
      throws BadSampleException {
    long end = next.isPresent() ? next.get().offset() : frames.endOfLast(frame);
    if (next.isEmpty()
        && end - frame.offset() > ID3_V1_BYTES
        && Containers.text(frames.file.read(end - ID3_V1_BYTES, 3)).equals("TAG")) {
      end -= ID3_V1_BYTES;
    }
    int bytes = (int) (end - frame.offset());
    boolean[] isSent = {false};
    Decoder.Packets only =
        packet -> {
          if (isSent[0]) {
            return false;
          }
          isSent[0] = true;
          avcodec.av_packet_unref(packet);
          Native.check(avcodec.av_new_packet(packet, bytes), "cannot read a frame");
          return frames.file.read(frame.offset(), Native.memory(packet.data(), bytes)) > 0;
        };
    decoder.flush(false);
    if (!decoder.next(only) || decoder.frame.nb_samples() != frame.count()) {
      throw new BadSampleException("it is damaged: a frame does not decode");
    }
    decoded.add(frame.count());
  }

  @Override
  public void close() {
    decoder.close();
  }
}
