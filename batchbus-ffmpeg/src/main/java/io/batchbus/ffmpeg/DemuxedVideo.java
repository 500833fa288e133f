package io.batchbus.ffmpeg;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.pipeline.codec.SampleFile;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.source.BadSampleException;
import io.batchbus.text.Units;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.LongStream;
import org.bytedeco.ffmpeg.avcodec.AVCodecParameters;
import org.bytedeco.ffmpeg.avcodec.AVPacket;
import org.bytedeco.ffmpeg.avcodec.AVPacketSideData;
import org.bytedeco.ffmpeg.global.avcodec;
import org.bytedeco.ffmpeg.global.avutil;

/**
 * A video's frames by number. Its packets are read once without being decoded, for the frames'
 * times, so that the numbers are exact at a changing frame rate too.
 */
final class DemuxedVideo implements Codecs.VideoFile {
  private static final int MATRIX_BYTES = 36;
  private static final int MAX_FRAMES = 1 << 24;

  /** The last of the marks is one of these three. */
  private static final long ONLY_RISING = Long.MAX_VALUE;

  private static final long REORDERED = Long.MAX_VALUE - 1;

  /** The times do not tell the frames' order, so decoding always starts at the first. */
  private static final long UNTIMED = Long.MAX_VALUE - 2;

  private final Track track;
  private final RgbConverter rgb;
  private final LongAdder decoded;
  private final int width;
  private final int height;
  private final int orientation;

  /** For each frame in the order of showing: twice its time, and 1 if decoding can start there. */
  private final long[] marks;

  /** Whether the stored times only rise, as they do where they are those of decoding. */
  private final boolean onlyRises;

  /** Earlier frames refer to frames that the file lacks. */
  private final int first;

  /** The number of the track's frame. */
  private int position;

  private boolean hasEnded;

  DemuxedVideo(SampleFile file, RgbConverter rgb, MediaMetadataCache metadata, LongAdder decoded)
      throws BadSampleException {
    this.rgb = rgb;
    this.decoded = decoded;
    marks = metadata.of(file, () -> scanPackets(file));
    onlyRises = marks[marks.length - 1] == ONLY_RISING;
    track = new Track(file, avutil.AVMEDIA_TYPE_VIDEO);
    width = track.frame().width();
    height = track.frame().height();
    orientation = orientationOf(track.demuxer().stream.codecpar());
    first = Math.clamp(place(), 0, count() - 1);
    position = first;
  }

  private static long[] scanPackets(SampleFile file) throws BadSampleException {
    LongStream.Builder marks = LongStream.builder();
    AVPacket packet = avcodec.av_packet_alloc();
    boolean isTimed = true;
    long lastDts = avutil.AV_NOPTS_VALUE;
    try (Demuxer demuxer = new Demuxer(file, avutil.AVMEDIA_TYPE_VIDEO)) {
      for (long count = 0; demuxer.next(packet); count++) {
        if (count == MAX_FRAMES) {
          throw new BadSampleException("it has over %s frames".formatted(Units.count(MAX_FRAMES)));
        }
        if ((packet.flags() & avcodec.AV_PKT_FLAG_DISCARD) == 0 && packet.size() > 0) {
          long time = timeOf(packet, demuxer);
          isTimed &= !demuxer.isBroadcast() || packet.dts() > lastDts;
          lastDts = packet.dts();
          marks.add(
              2 * (time == avutil.AV_NOPTS_VALUE ? count : time)
                  + (packet.flags() & avcodec.AV_PKT_FLAG_KEY));
        }
      }
    } finally {
      avcodec.av_packet_free(packet);
    }
    long[] stored = marks.build().toArray();
    if (stored.length == 0) {
      throw new BadSampleException("it has no frames");
    }
    if (!isTimed) {
      long[] none = new long[stored.length + 1];
      none[stored.length] = UNTIMED;
      return none;
    }
    long[] sorted = LongStream.concat(LongStream.of(stored).sorted(), LongStream.of(0)).toArray();
    sorted[stored.length] =
        Arrays.mismatch(stored, sorted) == stored.length ? ONLY_RISING : REORDERED;
    return sorted;
  }

  /** AVI does not store when a frame is shown. */
  private static long timeOf(AVPacket packet, Demuxer demuxer) {
    return demuxer.format.equals("avi") ? packet.dts() : packet.pts();
  }

  private int count() {
    return marks.length - 1;
  }

  /** Returns the number of the frame that was just decoded, or under 0 if nothing tells it. */
  private int place() {
    // A copy of an AVI or a raw stream has reordered frames with times that hide it.
    int delay = onlyRises ? track.decoder().delay() : 0;
    long time =
        delay > 0
            ? timeOf(track.decoder().packet, track.demuxer())
            : track.frame().best_effort_timestamp();
    if (time == avutil.AV_NOPTS_VALUE || marks[count()] == UNTIMED) {
      return -1;
    }
    int found = Arrays.binarySearch(marks, 2 * time);
    return (found >= 0 ? found : -found - 1) - delay;
  }

  private static int orientationOf(AVCodecParameters stream) {
    AVPacketSideData matrix =
        avcodec.av_packet_side_data_get(
            stream.coded_side_data(),
            stream.nb_coded_side_data(),
            avcodec.AV_PKT_DATA_DISPLAYMATRIX);
    if (matrix == null || matrix.size() < MATRIX_BYTES) {
      return 1;
    }
    int[] m = Native.memory(matrix.data(), MATRIX_BYTES).toArray(JAVA_INT);
    double againstClock = avutil.av_display_rotation_get(m);
    boolean mirrors = (long) m[0] * m[4] < (long) m[1] * m[3];
    return (mirrors ? List.of(4, 7, 2, 5) : List.of(1, 8, 3, 6))
        .get(Math.floorMod(Math.round(againstClock / 90), 4));
  }

  @Override
  public int width() {
    return width;
  }

  @Override
  public int height() {
    return height;
  }

  @Override
  public int orientation() {
    return orientation;
  }

  @Override
  public int length() {
    return count() - first;
  }

  @Override
  public Pixels frame(int shown) throws BadSampleException {
    int number = first + shown;
    int key = keyUpTo(number);
    if (number < position || key > position + 1) {
      goBack(key, number);
    }
    while (position < number && !hasEnded) {
      rgb.keep(track.frame()); // Some packets give no frame, so this may be the last.
      hasEnded = !track.next();
      position += hasEnded ? 0 : 1;
      decoded.increment();
    }
    return hasEnded ? rgb.ofKept(width, height) : rgb.of(track.frame(), width, height);
  }

  private int keyUpTo(int number) {
    int key = number;
    while (key > 0 && (marks[key] & 1) == 0) {
      key--;
    }
    return key;
  }

  /** Gets the wanted frame or an earlier one: from that key frame, the one before, or the start. */
  private void goBack(int nearestKey, int wanted) throws BadSampleException {
    hasEnded = false;
    for (int key : new int[] {nearestKey, keyUpTo(Math.max(0, nearestKey - 1))}) {
      if (key > first && track.jump(marks[key] >> 1)) {
        position = place();
        if (position >= first && position <= wanted) {
          return;
        }
      }
    }
    track.rewind();
    position = first;
  }

  @Override
  public void close() {
    track.close();
  }
}
