package io.batchbus.ffmpeg;

import io.batchbus.pipeline.media.Codecs;
import io.batchbus.pipeline.media.Stored;
import io.batchbus.source.BadSampleException;
import java.util.concurrent.atomic.LongAdder;
import org.bytedeco.ffmpeg.avcodec.AVPacket;
import org.bytedeco.ffmpeg.global.avutil;

/** Audio in any container. Time stamps say where decoding has landed after a jump. */
final class DemuxedSound implements Codecs.Sound {
  /** A lossy decoder needs some of what comes before a sample. */
  private static final double RUN_UP_SECONDS = 0.5;

  private final Stored file;
  private final Floats floats;
  private final Lessons lessons;
  private final LongAdder decoded;
  private final int rate;
  private final int channels;
  private final long origin;
  private final long runUp;
  private final Track track;

  /** Where the frame starts, or where the sound ends once there is no frame. */
  private long position;

  private boolean hasFrame = true;
  private long length = -1;

  DemuxedSound(Stored file, Floats floats, Lessons lessons, LongAdder decoded)
      throws BadSampleException {
    this.file = file;
    this.floats = floats;
    this.lessons = lessons;
    this.decoded = decoded;
    track = new Track(file, avutil.AVMEDIA_TYPE_AUDIO);
    rate = track.frame().sample_rate();
    channels = track.frame().ch_layout().nb_channels();
    origin = track.frame().pts();
    runUp = (long) (RUN_UP_SECONDS * rate);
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
      length = lessons.of(file, () -> new long[] {measure()})[0];
    }
    return length;
  }

  /** Decodes the end. The header's length says only where to look for that. */
  private long measure() throws BadSampleException {
    Demuxer demuxer = track.demuxer();
    long claimed = demuxer.stream.duration();
    if (claimed <= 0 || demuxer.format.equals("mp3")) {
      claimed = skim();
      rewind();
    }
    goTo(Math.max(0, (long) ((double) claimed / track.demuxer().ticksPerSecond() * rate) - runUp));
    while (hasFrame) {
      advance();
    }
    return position;
  }

  /** Reads all packets without decoding them, and returns how long they last. */
  private long skim() throws BadSampleException {
    AVPacket packet = track.decoder().packet;
    boolean isMp3 = track.demuxer().format.equals("mp3");
    boolean isCut = false;
    long ticks = 0;
    while (track.demuxer().next(packet)) {
      ticks += packet.duration();
      isCut =
          isMp3 && Containers.isPartOfMp3Frame(Native.memory(packet.data(), packet.size()), rate);
    }
    if (isCut) {
      throw Containers.cutOff();
    }
    return ticks;
  }

  @Override
  public void read(long from, int count, float[][] into, int at) throws BadSampleException {
    Floats.Target target = new Floats.Target(from, from + count, into, at);
    for (goTo(from); hasFrame; advance()) {
      floats.copy(track.frame(), position, target);
      if (position + track.frame().nb_samples() >= target.to()) {
        return;
      }
    }
  }

  /** Gets a frame that starts at or before the sample, if there is a sample there. */
  private void goTo(long sample) throws BadSampleException {
    if (sample >= position && sample - position < 3 * runUp) {
      return;
    }
    if (sample >= 2 * runUp && origin != avutil.AV_NOPTS_VALUE) {
      double ticksPerSample = track.demuxer().ticksPerSecond() / rate;
      hasFrame = track.jump(origin + (long) ((double) (sample - runUp) * ticksPerSample));
      while (hasFrame && track.frame().pts() != avutil.AV_NOPTS_VALUE) {
        // The first stamps after a jump may be estimates, so the last before the sample counts.
        position = Math.round((double) (track.frame().pts() - origin) / ticksPerSample);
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
