package io.batchbus.ffmpeg;

import io.batchbus.pipeline.codec.SampleFile;
import io.batchbus.source.BadSampleException;
import java.lang.foreign.MemorySegment;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import org.bytedeco.ffmpeg.avcodec.AVPacket;
import org.bytedeco.ffmpeg.avformat.AVFormatContext;
import org.bytedeco.ffmpeg.avformat.AVIOContext;
import org.bytedeco.ffmpeg.avformat.AVProbeData;
import org.bytedeco.ffmpeg.avformat.AVStream;
import org.bytedeco.ffmpeg.avformat.Read_packet_Pointer_BytePointer_int;
import org.bytedeco.ffmpeg.avformat.Seek_Pointer_long_int;
import org.bytedeco.ffmpeg.avutil.AVDictionary;
import org.bytedeco.ffmpeg.global.avcodec;
import org.bytedeco.ffmpeg.global.avformat;
import org.bytedeco.ffmpeg.global.avutil;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Pointer;
import org.jspecify.annotations.Nullable;

/**
 * The packets of a file's best audio or video stream. The file's first bytes choose the format,
 * from those that name no other file: a playlist would make FFmpeg open what it lists.
 */
final class Demuxer implements Decoder.Packets, AutoCloseable {
  private static final String FORMATS =
      "wav,w64,aiff,au,caf,nistsphere,flac,mp3,aac,ogg,mov,matroska,avi,mpegts";
  private static final int BUFFER_BYTES = 1 << 15;

  /** JavaCPP has few callbacks of a type, so all demuxers share these two. */
  private static final ThreadLocal<Demuxer> CURRENT = new ThreadLocal<>();

  private static final Read_packet_Pointer_BytePointer_int READ =
      new Read_packet_Pointer_BytePointer_int() {
        @Override
        public int call(Pointer opaque, BytePointer target, int bytes) {
          return CURRENT.get().readInto(Native.memory(target, bytes));
        }
      };

  private static final Seek_Pointer_long_int SEEK =
      new Seek_Pointer_long_int() {
        @Override
        public long call(Pointer opaque, long offset, int whence) {
          return CURRENT.get().moveTo(offset, whence);
        }
      };

  final AVStream stream;
  final String format;
  final AudioStamps stamps;
  private final SampleFile file;
  private final AVIOContext io;
  private final AVFormatContext context = avformat.avformat_alloc_context();
  private long position;
  private boolean awaitsKey;
  private @Nullable BadSampleException readFault;

  Demuxer(SampleFile file, int mediaType) throws BadSampleException {
    this.file = file;
    CURRENT.set(this);
    BytePointer buffer = new BytePointer(avutil.av_malloc(BUFFER_BYTES));
    io = avformat.avio_alloc_context(buffer, BUFFER_BYTES, 0, null, READ, null, SEEK);
    try {
      open(mediaType);
      format = context.iformat().name().getString();
      Containers.requireWhole(file);
      // These have no header that gives the rate, and without that no packet gets a time.
      if (format.equals("aac") || (format.equals("mpegts") && isAudio(mediaType))) {
        avformat.avformat_find_stream_info(context, (AVDictionary) null);
      }
      stream = choose(mediaType);
      awaitsKey = isBroadcast();
      stamps = new AudioStamps(format, stream.codecpar());
    } catch (BadSampleException | RuntimeException e) {
      close();
      throw e;
    }
  }

  private void open(int mediaType) throws BadSampleException {
    if (file.size() == 0) {
      throw new BadSampleException("the file is empty");
    }
    if (Containers.text(file.read(0, 4)).equals("RIFX")) { // FFmpeg reads only some of these.
      throw new BadSampleException("it is big-endian WAV. Convert it to ordinary WAV or to FLAC");
    }
    context.pb(io);
    context.max_probe_packets(1);
    avutil.av_opt_set(context, "format_whitelist", FORMATS, 0);
    avutil.av_opt_set(context, "protocol_whitelist", "none", 0);
    if (avformat.avformat_open_input(context, "", null, null) < 0) {
      requireReadable();
      Containers.requireWhole(file);
      String expected =
          isAudio(mediaType)
              ? "it is not WAV, FLAC, MP3, Ogg, AAC, AIFF, CAF or SPHERE audio"
              : "it is not an MP4, QuickTime, Matroska, WebM, AVI or MPEG-TS video";
      throw new BadSampleException(
          expected
              + otherFormat()
                  .map(", but %s. Convert it"::formatted)
                  .orElse(", or its header is damaged"));
    }
  }

  private static boolean isAudio(int mediaType) {
    return mediaType == avutil.AVMEDIA_TYPE_AUDIO;
  }

  /** Names the format that the first bytes show, if it is not one of ours. It opens nothing. */
  private Optional<String> otherFormat() throws BadSampleException {
    try (BytePointer head = new BytePointer(BUFFER_BYTES + avformat.AVPROBE_PADDING_SIZE).zero();
        BytePointer name = new BytePointer("");
        AVProbeData probe = new AVProbeData().zero()) {
      probe.filename(name).buf(head).buf_size(file.read(0, Native.memory(head, BUFFER_BYTES)));
      int[] leastScore = {avformat.AVPROBE_SCORE_RETRY};
      return Optional.ofNullable(avformat.av_probe_input_format2(probe, 1, leastScore))
          .filter(found -> avutil.av_match_list(found.name().getString(), FORMATS, (byte) ',') <= 0)
          .map(found -> found.long_name().getString());
    }
  }

  /** Takes the first that is marked as the default, or else the first. A cover is no video. */
  private AVStream choose(int mediaType) throws BadSampleException {
    List<AVStream> all =
        IntStream.range(0, context.nb_streams()).mapToObj(context::streams).toList();
    all.forEach(each -> each.discard(avcodec.AVDISCARD_ALL));
    String lack = isAudio(mediaType) ? "it has no sound" : "it has no video";
    AVStream chosen =
        all.stream()
            .filter(each -> each.codecpar().codec_type() == mediaType)
            .filter(each -> (each.disposition() & avformat.AV_DISPOSITION_ATTACHED_PIC) == 0)
            .max(
                Comparator.comparingInt(
                    each -> each.disposition() & avformat.AV_DISPOSITION_DEFAULT))
            .orElseThrow(() -> new BadSampleException(lack));
    chosen.discard(avcodec.AVDISCARD_DEFAULT);
    // FFmpeg takes all 24 bits in 4 bytes for Cool Edit's floats, which have the plain format tag.
    if (chosen.codecpar().codec_id() == avcodec.AV_CODEC_ID_PCM_F24LE
        && !Containers.text(file.read(12, 10)).matches("(?s)fmt ....\\x01\\x00")) {
      chosen.codecpar().codec_id(avcodec.AV_CODEC_ID_PCM_S32LE);
    }
    return chosen;
  }

  private int readInto(MemorySegment target) {
    try {
      int count = file.read(position, target);
      position += count;
      return count == 0 ? avutil.AVERROR_EOF : count;
    } catch (BadSampleException e) {
      readFault = e;
      return avutil.AVERROR_EXTERNAL;
    }
  }

  /** FFmpeg asks only for the size, or for a place from the start. */
  private long moveTo(long offset, int whence) {
    if ((whence & avformat.AVSEEK_SIZE) != 0) {
      return file.size();
    }
    if ((whence & ~avformat.AVSEEK_FORCE) != 0 || offset < 0) {
      return -1;
    }
    position = offset;
    return position;
  }

  private void requireReadable() throws BadSampleException {
    if (readFault != null) {
      throw readFault;
    }
  }

  @Override
  public boolean next(AVPacket packet) throws BadSampleException {
    while (true) {
      avcodec.av_packet_unref(packet);
      int result = avformat.av_read_frame(context, packet);
      requireReadable();
      if (result == avutil.AVERROR_EOF) {
        return false;
      }
      Native.check(result, "it is damaged");
      boolean isKey = (packet.flags() & avcodec.AV_PKT_FLAG_KEY) != 0;
      if (packet.stream_index() == stream.index() && (isKey || !awaitsKey)) {
        awaitsKey = false;
        stamps.mend(packet);
        return true;
      }
    }
  }

  /** Goes to where decoding can start, at or before that time. Returns whether it could. */
  boolean seek(long time) throws BadSampleException {
    int result =
        avformat.av_seek_frame(context, stream.index(), time, avformat.AVSEEK_FLAG_BACKWARD);
    requireReadable();
    awaitsKey = isBroadcast(); // It has no index, so a jump ends at any packet.
    return result >= 0;
  }

  /** Returns whether it may start at any frame, and its time may start again on the way. */
  boolean isBroadcast() {
    return format.equals("mpegts");
  }

  double ticksPerSecond() {
    return 1 / avutil.av_q2d(stream.time_base());
  }

  @Override
  public void close() {
    if (!context.isNull()) {
      avformat.avformat_close_input(context);
    }
    if (!io.isNull()) {
      avutil.av_free(io.buffer());
      avformat.avio_context_free(io);
    }
    CURRENT.remove();
  }
}
