package io.batchbus.ffmpeg;

import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;

import java.util.List;
import org.bytedeco.ffmpeg.avcodec.AVCodecParameters;
import org.bytedeco.ffmpeg.avcodec.AVPacket;
import org.bytedeco.ffmpeg.global.avcodec;

/** Mends what FFmpeg tells of the place of one stream's packets, where that is not exact. */
final class AudioStamps {
  /** They store no stamps. After a jump, FFmpeg guesses one from the header's bytes a second. */
  private static final List<String> UNSTAMPED = List.of("wav", "w64", "aiff", "au", "nistsphere");

  /** Like those of PCM, their blocks have one size, and decoding can start at any. */
  private static final List<String> IN_BLOCKS = List.of("adpcm_ms", "adpcm_ima_wav", "gsm_ms");

  private static final int SKIP_SAMPLES_BYTES = 10;

  /** Whether a packet's place in the file gives its stamp. */
  final boolean followBytes;

  /** Whether the stamps are right after a jump, and the decoder then finds its way. */
  final boolean allowJumps;

  private final int blockBytes;
  private final int blockSamples;
  private final int leadIn;
  private long firstPosition = -1;

  AudioStamps(String format, AVCodecParameters stream) {
    String codec = avcodec.avcodec_get_name(stream.codec_id()).getString();
    boolean isUnstamped = UNSTAMPED.contains(format);
    boolean hasBlocks = codec.startsWith("pcm_") || IN_BLOCKS.contains(codec);
    blockBytes = stream.block_align();
    blockSamples = avcodec.av_get_audio_frame_duration2(stream, blockBytes);
    followBytes = isUnstamped && hasBlocks && blockBytes > 0 && blockSamples > 0;
    if (isUnstamped) {
      allowJumps = followBytes || codec.equals("mp3"); // FFmpeg counts the frames of that one.
    } else if (codec.startsWith("adpcm_")) {
      allowJumps = hasBlocks; // In the others, a sample depends on all before it.
    } else {
      allowJumps = !(format.equals("ogg") && codec.equals("flac"));
    }
    leadIn = format.startsWith("matroska") ? stream.initial_padding() : 0;
  }

  /** Takes each packet that is read, starting with the stream's first. */
  void mend(AVPacket packet) {
    if (firstPosition < 0) {
      firstPosition = Math.max(0, packet.pos());
      dropLeadIn(packet);
    }
    if (followBytes) {
      long sample = (packet.pos() - firstPosition) / blockBytes * blockSamples;
      packet.pts(sample).dts(sample);
    }
  }

  /** Has the decoder leave out the samples that the encoder put before the sound. */
  private void dropLeadIn(AVPacket packet) {
    int type = avcodec.AV_PKT_DATA_SKIP_SAMPLES;
    if (leadIn > 0
        && avcodec.av_packet_side_data_get(packet.side_data(), packet.side_data_elems(), type)
            == null) {
      Native.memory(
              avcodec.av_packet_new_side_data(packet, type, SKIP_SAMPLES_BYTES), Integer.BYTES)
          .set(JAVA_INT_UNALIGNED, 0, leadIn);
    }
  }
}
