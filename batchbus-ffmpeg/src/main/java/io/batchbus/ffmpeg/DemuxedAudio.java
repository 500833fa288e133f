package io.batchbus.ffmpeg;

import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.pipeline.codec.SampleFile;
import io.batchbus.source.BadSampleException;
import java.util.concurrent.atomic.LongAdder;
import org.bytedeco.ffmpeg.avcodec.AVPacket;
import org.bytedeco.ffmpeg.global.avcodec;
import org.bytedeco.ffmpeg.global.avutil;

/**
 * Audio in any container. Time stamps say where decoding has landed after a jump. A file whose
 * stamps have gaps or start again is decoded from its start instead.
 */
final class DemuxedAudio implements Codecs.AudioFile {
  /** A lossy decoder needs some of what comes before a sample. */
  private static final double PRE_ROLL_SECONDS = 0.5;

  /** The bits of an MP3 frame this small may lie dozens of frames before it. */
  private static final int SPARSE_MP3_BYTES = 64;

  private static final long SPARSE_MP3_PRE_ROLL = 32 * 576;

  /** Containers round their stamps, and a codec's first packets overlap. */
  private static final double SLACK_SECONDS = 0.1;

  /** Encoders fill up their last frame, and may add another. HE-AAC's have 2,048 samples. */
  private static final int MAX_PADDING = 4096;

  private final SampleFile file;
  private final FloatConverter floats;
  private final MediaMetadataCache metadata;
  private final LongAdder decoded;
  private final int rate;
  private final int channels;
  private final long origin;
  private final int firstCount;
  private final long preRoll;
  private final Track track;

  /** Where the frame starts, or where the sound ends once there is no frame. */
  private long position;

  private boolean hasFrame = true;
  private long length = -1;
  private boolean canJump;

  DemuxedAudio(
      SampleFile file, FloatConverter floats, MediaMetadataCache metadata, LongAdder decoded)
      throws BadSampleException {
    this.file = file;
    this.floats = floats;
    this.metadata = metadata;
    this.decoded = decoded;
    track = new Track(file, avutil.AVMEDIA_TYPE_AUDIO);
    rate = track.frame().sample_rate();
    channels = track.frame().ch_layout().nb_channels();
    origin = track.frame().pts();
    firstCount = track.frame().nb_samples();
    boolean isSparse =
        track.demuxer().format.equals("mp3") && track.decoder().packet.size() < SPARSE_MP3_BYTES;
    preRoll = Math.max((long) (PRE_ROLL_SECONDS * rate), isSparse ? SPARSE_MP3_PRE_ROLL : 0);
  }

  @Override
  public int rate() {
    return rate;
  }

  @Override
  public int channels() {
    return channels;
  }

  @Override
  public long length() throws BadSampleException {
    if (length < 0) {
      long[] known = metadata.of(file, this::measure);
      length = known[0];
      canJump = known[1] != 0;
    }
    return length;
  }

  /** Decodes the end. Returns the length, and 1 if the stamps can be trusted. */
  private long[] measure() throws BadSampleException {
    long ticks = track.demuxer().stream.duration();
    if (ticks <= 0 || !track.demuxer().stamps.followBytes) {
      ticks = scanPackets();
      rewind();
    }
    canJump = ticks >= 0 && origin != avutil.AV_NOPTS_VALUE;
    goTo(Math.max(0, samplesIn(ticks) - preRoll));
    while (hasFrame) {
      advance();
    }
    return new long[] {canJump ? withoutPadding(position, ticks) : position, canJump ? 1 : 0};
  }

  private long samplesIn(long ticks) {
    return Math.round((double) ticks / track.demuxer().ticksPerSecond() * rate);
  }

  /** MP4 tells where the sound ends by a shorter last packet, or else by its edit list. */
  private long withoutPadding(long samples, long packetTicks) {
    if (track.demuxer().format.startsWith("mov")) {
      for (long ticks : new long[] {packetTicks, track.demuxer().stream.duration()}) {
        long told = samplesIn(ticks);
        if (told > 0 && told < samples && samples - told < MAX_PADDING) {
          return told;
        }
      }
    }
    return samples;
  }

  /** Returns the duration of all packets, or -1 if their stamps are uneven. It decodes none. */
  private long scanPackets() throws BadSampleException {
    Demuxer demuxer = track.demuxer();
    AVPacket packet = track.decoder().packet;
    double slack = SLACK_SECONDS * demuxer.ticksPerSecond();
    boolean isCut = false;
    int codec = demuxer.stream.codecpar().codec_id();
    boolean isEven = demuxer.stamps.allowJumps;
    // FFmpeg's durations for Vorbis are off where the block size changes, which adds up to seconds.
    boolean gapsAddUp = codec != avcodec.AV_CODEC_ID_VORBIS;
    long end = packet.pts() + packet.duration();
    long gaps = 0;
    for (boolean isEndKnown = false; demuxer.next(packet); isEndKnown = packet.duration() > 0) {
      long start = packet.pts() == avutil.AV_NOPTS_VALUE ? end : packet.pts();
      if (gapsAddUp && isEndKnown && Math.abs(start - end) > 1) { // One tick is rounding.
        gaps += start - end;
      }
      isEven &= (double) Math.max(Math.abs(start - end), Math.abs(gaps)) <= slack;
      end = start + packet.duration();
      isCut =
          demuxer.format.equals("mp3")
              && Containers.isPartOfMp3Frame(Native.memory(packet.data(), packet.size()), rate);
    }
    if (isCut) {
      throw Containers.cutOff();
    }
    return isEven ? end - origin : -1;
  }

  @Override
  public void read(long from, int count, float[][] into, int at) throws BadSampleException {
    FloatConverter.Target target =
        new FloatConverter.Target(from, Math.min(from + count, length()), into, at);
    for (goTo(from); hasFrame; advance()) {
      floats.copy(track.frame(), position, target);
      if (position + track.frame().nb_samples() >= target.to()) {
        return;
      }
    }
    if (position + SLACK_SECONDS * rate < (double) target.to()) {
      throw new BadSampleException("it is damaged: it has less sound than its time stamps say");
    }
  }

  /** Gets a frame that starts at or before the sample, if there is a sample there. */
  private void goTo(long sample) throws BadSampleException {
    if (sample >= position && sample - position < 3 * preRoll) {
      return;
    }
    if (sample >= 2 * preRoll && canJump) {
      double ticksPerSample = track.demuxer().ticksPerSecond() / rate;
      hasFrame = track.jump(origin + (long) ((double) (sample - preRoll) * ticksPerSample));
      while (hasFrame && track.frame().pts() != avutil.AV_NOPTS_VALUE) {
        // The first stamps after a jump may be estimates, so the last before the sample counts.
        position = placeOfFrame();
        if (position > sample) {
          break;
        }
        if (position + 2L * track.frame().nb_samples() > sample) {
          return;
        }
        advance();
      }
    } else if (sample >= position) {
      return;
    }
    rewind();
  }

  /** Matroska rounds its stamps to milliseconds. Frames of one size tell the exact place. */
  private long placeOfFrame() {
    long stamped = samplesIn(track.frame().pts() - origin);
    int count = Math.max(1, track.frame().nb_samples());
    long counted = firstCount + Math.round((double) (stamped - firstCount) / count) * count;
    boolean isRounded = track.demuxer().ticksPerSecond() < rate;
    return isRounded && Math.abs(counted - stamped) <= samplesIn(2) ? counted : stamped;
  }

  private void rewind() throws BadSampleException {
    track.rewind();
    position = 0;
    hasFrame = true;
  }

  private void advance() throws BadSampleException {
    position += track.frame().nb_samples();
    decoded.add(track.frame().nb_samples());
    hasFrame = track.next();
    if (hasFrame && track.frame().sample_rate() != rate) {
      throw new BadSampleException("its sample rate changes on the way");
    }
  }

  @Override
  public void close() {
    track.close();
  }
}
