package io.batchbus.ffmpeg;

import io.batchbus.pipeline.image.decode.Scratch;
import io.batchbus.pipeline.media.Codecs;
import io.batchbus.pipeline.media.SampleFile;
import io.batchbus.source.BadSampleException;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.LongAdder;

/** Audio and video through FFmpeg's libraries. */
public final class FfmpegCodecs implements Codecs {
  private final MediaMetadataCache metadata = new MediaMetadataCache();
  private final LongAdder samples = new LongAdder();
  private final LongAdder frames = new LongAdder();

  public FfmpegCodecs() {}

  @Override
  public Session newSession() {
    Native.load();
    return new OwnSession();
  }

  @Override
  public Map<String, Long> counters() {
    return Map.of("decoded_audio_samples", samples.sum(), "decoded_video_frames", frames.sum());
  }

  private final class OwnSession implements Session {
    private final RateChanger rates = new RateChanger();
    private final Floats floats = new Floats();
    private final Scratch scratch = new Scratch();
    private final Rgb rgb = new Rgb(scratch);

    @Override
    public Sound openSound(SampleFile file) throws BadSampleException {
      Optional<FlacFrames> flac = FlacFrames.of(file, scratch);
      return flac.isPresent()
          ? new FlacSound(flac.get(), floats, metadata, samples)
          : new DemuxedSound(BigEndianWav.asAu(file), floats, metadata, samples);
    }

    @Override
    public Video openVideo(SampleFile file) throws BadSampleException {
      return new DemuxedVideo(file, rgb, metadata, frames);
    }

    @Override
    public void resample(Samples from, int fromRate, Samples to, int toRate, int skipped) {
      rates.change(from, fromRate, to, toRate, skipped);
    }

    @Override
    public void close() {
      rates.close();
      rgb.close();
      scratch.close();
    }
  }
}
