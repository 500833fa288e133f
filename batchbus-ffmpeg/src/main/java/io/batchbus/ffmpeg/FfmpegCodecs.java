package io.batchbus.ffmpeg;

import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.pipeline.codec.SampleFile;
import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.BadSampleException;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.LongAdder;

/** Audio and video through FFmpeg's libraries. */
public final class FfmpegCodecs implements Codecs {
  private final MediaMetadataCache metadata = new MediaMetadataCache();
  private final LongAdder samples = new LongAdder();
  private final LongAdder frames = new LongAdder();

  @Override
  public Decoders newDecoders() {
    Native.load();
    return new FfmpegDecoders();
  }

  @Override
  public Map<String, Long> counters() {
    return Map.of("decoded_audio_samples", samples.sum(), "decoded_video_frames", frames.sum());
  }

  private final class FfmpegDecoders implements Decoders {
    private final AudioResampler rates = new AudioResampler();
    private final FloatConverter floats = new FloatConverter();
    private final Scratch scratch = new Scratch();
    private final RgbConverter rgb = new RgbConverter(scratch);

    @Override
    public AudioFile openAudio(SampleFile file) throws BadSampleException {
      Optional<FlacFrames> flac = FlacFrames.of(file, scratch);
      return flac.isPresent()
          ? new FlacAudio(flac.get(), floats, metadata, samples)
          : new DemuxedAudio(file, floats, metadata, samples);
    }

    @Override
    public VideoFile openVideo(SampleFile file) throws BadSampleException {
      return new DemuxedVideo(file, rgb, metadata, frames);
    }

    @Override
    public void resample(FloatSlice from, int fromRate, FloatSlice to, int toRate, int skipped) {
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
