package io.batchbus.fuzz;

import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.pipeline.codec.SampleFile;
import io.batchbus.pipeline.image.decode.ImageDecoder;
import io.batchbus.pipeline.image.decode.Picture;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.source.BadSampleException;
import java.lang.foreign.MemorySegment;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Optional;

/**
 * Fuzzes the way from a file's bytes to its pixels or sound, as a worker takes it. A decoder may
 * refuse a file, but must throw nothing else. A crop of a FLAC file must be that part of the whole.
 */
public final class DecodersTarget {
  private static final int MAX_VALUES = 1 << 18;
  private static final ImageDecoder IMAGES = new ImageDecoder(true);
  private static final Codecs.Decoders DECODERS = Codecs.load().newDecoders();

  /** Decoders remember what they found out about a file by its name, so each gets a new one. */
  private static long inputs;

  private interface Decoding {
    void run() throws BadSampleException;
  }

  public static void fuzzerTestOneInput(byte[] input) {
    MemorySegment bytes = MemorySegment.ofArray(input);
    if (input.length > 0 && !decodes(() -> image(bytes))) {
      boolean isFlac = new String(input, StandardCharsets.ISO_8859_1).startsWith("fLaC");
      decodes(() -> audio(SampleFile.of("sound " + ++inputs, bytes), isFlac));
      decodes(() -> video(SampleFile.of("video " + inputs, bytes)));
    }
  }

  private static boolean decodes(Decoding decoding) {
    try {
      decoding.run();
      return true;
    } catch (BadSampleException refused) {
      return false;
    }
  }

  private static void image(MemorySegment file) throws BadSampleException {
    Picture image = IMAGES.open(file, Optional.empty());
    int width = image.width();
    int height = image.height();
    if (width * height <= MAX_VALUES) {
      image.decode(new Region(width / 3, height / 2, width - width / 3, height - height / 2));
    }
  }

  private static void audio(SampleFile file, boolean isFlac) throws BadSampleException {
    try (Codecs.AudioFile sound = DECODERS.openAudio(file)) {
      if (sound.rate() < 1000 || sound.channels() > 8 || sound.length() == 0) {
        return;
      }
      int length = (int) Math.min(sound.length(), MAX_VALUES);
      int from = 2 * length / 3;
      float[][] crop = new float[sound.channels()][length];
      float[][] whole = new float[sound.channels()][length];
      sound.read(from, length - from, crop, from);
      sound.read(0, length, whole, 0);
      if (isFlac && !Arrays.equals(crop[0], from, length, whole[0], from, length)) {
        throw new AssertionError("the crop differs from the whole");
      }
    }
  }

  private static void video(SampleFile file) throws BadSampleException {
    try (Codecs.VideoFile video = DECODERS.openVideo(file)) {
      if (video.width() * video.height() <= MAX_VALUES) {
        video.frame(video.length() - 1);
        video.frame(video.length() / 2);
      }
    }
  }
}
