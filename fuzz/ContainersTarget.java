package io.batchbus.ffmpeg;

import io.batchbus.pipeline.codec.SampleFile;
import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.BadSampleException;
import java.lang.foreign.MemorySegment;
import java.util.Optional;

/**
 * Fuzzes the container checks and the FLAC search, without FFmpeg. They may refuse a file, but must
 * throw nothing else, read only within it, and not read it again and again.
 */
public final class ContainersTarget {
  private static final Scratch SCRATCH = new Scratch();
  private static final int PART_BYTES = 64;
  private static final int STRETCH = 32;
  private static final int MAX_READINGS = 500;

  public static void fuzzerTestOneInput(byte[] input) {
    try {
      Containers.isPartOfMp3Frame(MemorySegment.ofArray(input), input.length);
      Containers.requireWhole(counted(input));
      if (FlacFrames.of(counted(input), SCRATCH).isPresent()) {
        search(counted(input));
        search(counted(stretched(input)));
      }
    } catch (BadSampleException refused) {
      // That is a right answer to a damaged file.
    }
  }

  /** The search guesses only in a file that is several times as long as its window. */
  private static byte[] stretched(byte[] input) {
    byte[] file = new byte[STRETCH * input.length];
    for (int at = 0; at < input.length; at += PART_BYTES) {
      System.arraycopy(input, at, file, STRETCH * at, Math.min(PART_BYTES, input.length - at));
    }
    return file;
  }

  private static SampleFile counted(byte[] content) {
    long[] left = {MAX_READINGS * (content.length + 1000L)};
    return new SampleFile(
        "",
        content.length,
        (position, target) -> {
          left[0] -= target.byteSize();
          require(left[0] > 0, "the file is read again and again");
          target.copyFrom(MemorySegment.ofArray(content).asSlice(position, target.byteSize()));
        });
  }

  private static void search(SampleFile file) throws BadSampleException {
    Optional<FlacFrames> opened = FlacFrames.of(file, SCRATCH);
    if (opened.isEmpty()) {
      return;
    }
    FlacFrames frames = opened.get();
    FlacFrames.FrameHeader first = frames.first();
    long end = frames.last().end();
    for (int part = 0; part < 4 && end > first.first(); part++) {
      long sample = first.first() + (end - 1 - first.first()) * part / 3;
      FlacFrames.FrameHeader found = frames.containing(sample, first, end);
      require(found.offset() >= first.offset() && found.offset() < file.size(), "no such place");
      require(found.first() <= sample, "the frame is past the sample");
      require(sample < found.end() || frames.after(found).isEmpty(), "the search ended early");
    }
  }

  private static void require(boolean holds, String fault) {
    if (!holds) {
      throw new AssertionError(fault);
    }
  }
}
