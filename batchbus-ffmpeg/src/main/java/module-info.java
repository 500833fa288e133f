import org.jspecify.annotations.NullMarked;

/** Lets the pipeline decode audio and video. */
@NullMarked
module io.batchbus.ffmpeg {
  requires static org.jspecify;
  requires io.batchbus.pipeline;
  requires org.bytedeco.ffmpeg;

  provides io.batchbus.pipeline.codec.Codecs with
      io.batchbus.ffmpeg.FfmpegCodecs;
}
