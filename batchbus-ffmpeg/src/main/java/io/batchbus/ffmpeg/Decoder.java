package io.batchbus.ffmpeg;

import io.batchbus.source.BadSampleException;
import java.util.function.Consumer;
import org.bytedeco.ffmpeg.avcodec.AVCodec;
import org.bytedeco.ffmpeg.avcodec.AVCodecContext;
import org.bytedeco.ffmpeg.avcodec.AVPacket;
import org.bytedeco.ffmpeg.avformat.AVStream;
import org.bytedeco.ffmpeg.avutil.AVDictionary;
import org.bytedeco.ffmpeg.avutil.AVFrame;
import org.bytedeco.ffmpeg.global.avcodec;
import org.bytedeco.ffmpeg.global.avutil;

/** Turns packets into frames, on the calling thread. */
final class Decoder implements AutoCloseable {
  private static final long MAX_PIXELS = 1 << 26;

  /** Gives packets. */
  interface Packets {
    /** Returns false at the end. */
    boolean next(AVPacket packet) throws BadSampleException;
  }

  final AVFrame frame = avutil.av_frame_alloc();
  final AVPacket packet = avcodec.av_packet_alloc();
  private final AVCodecContext context;
  private final String name;

  /** MP3 files have tags and junk among their frames. */
  private final boolean skipsJunk;

  private boolean hasJumped;

  /** The set-up tells the context what the container knows. */
  Decoder(int codecId, Consumer<AVCodecContext> setUp) throws BadSampleException {
    AVCodec codec =
        codecId == avcodec.AV_CODEC_ID_AV1
            ? avcodec.avcodec_find_decoder_by_name("libaom-av1")
            : avcodec.avcodec_find_decoder(codecId);
    name = avcodec.avcodec_get_name(codecId).getString();
    skipsJunk = codecId == avcodec.AV_CODEC_ID_MP3;
    context = avcodec.avcodec_alloc_context3(codec);
    setUp.accept(context);
    context.thread_count(1).max_pixels(MAX_PIXELS);
    if (codecId == avcodec.AV_CODEC_ID_FLAC) {
      context.err_recognition(avcodec.AV_EF_CRCCHECK | avcodec.AV_EF_EXPLODE);
    }
    int result =
        codec == null
            ? avutil.AVERROR_DECODER_NOT_FOUND
            : avcodec.avcodec_open2(context, codec, (AVDictionary) null);
    if (result < 0) {
      close();
      throw Native.fault("cannot decode its " + name, result);
    }
  }

  static Decoder of(AVStream stream) throws BadSampleException {
    return new Decoder(
        stream.codecpar().codec_id(),
        context -> {
          avcodec.avcodec_parameters_to_context(context, stream.codecpar());
          context.pkt_timebase(stream.time_base());
        });
  }

  /** Fills the frame, or returns false at the end. */
  boolean next(Packets packets) throws BadSampleException {
    while (true) {
      int result = avcodec.avcodec_receive_frame(context, frame);
      if (result >= 0 || result == avutil.AVERROR_EOF) {
        hasJumped = false;
        return result >= 0;
      }
      if (result == avutil.AVERROR_EAGAIN()) {
        result = avcodec.avcodec_send_packet(context, packets.next(packet) ? packet : null);
      }
      if (result == avutil.AVERROR_EOF) {
        return false;
      }
      // After a jump, the first packets may refer to some that were left out.
      if (result != avutil.AVERROR_INVALIDDATA || !(skipsJunk || hasJumped)) {
        Native.check(result, "cannot decode its " + name);
      }
    }
  }

  /** Forgets what it has been given. */
  void flush(boolean toleratesGap) {
    avcodec.avcodec_flush_buffers(context);
    hasJumped = toleratesGap;
  }

  /** Returns how many packets it holds back to put frames in order. */
  int delay() {
    return context.has_b_frames();
  }

  @Override
  public void close() {
    avcodec.avcodec_free_context(context);
    avutil.av_frame_free(frame);
    avcodec.av_packet_free(packet);
  }
}
