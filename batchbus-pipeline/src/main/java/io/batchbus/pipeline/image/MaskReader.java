package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.decode.Mask;
import io.batchbus.pipeline.image.decode.MaskDecoder;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.sample.SamplePreparer.Probe;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.stream.IntStream;

/** Gives the class of each pixel of a sample, for one thread. */
final class MaskReader implements AutoCloseable {
  private static final int WHITE = 255;

  /** This many masks in black and white settle that all are. */
  private static final int ENOUGH_BINARY = 8;

  private final MaskDecoder decoder;
  private final String part;

  MaskReader(String part, DecodeOptions options) {
    this.part = part;
    decoder = new MaskDecoder(options.appliesOrientation());
  }

  /**
   * Tells from some samples whether their masks are binary. White would otherwise be the class 255,
   * which a loss ignores.
   */
  MaskOptions.Values detect(Catalog catalog, Probe<StoredSample> stored) {
    int binary = 0;
    for (int sample : Probe.someOf(catalog)) {
      try {
        Mask mask = decode(stored.at(sample));
        if (!mask.isLossy() && !isBinary(mask)) {
          return MaskOptions.Values.INDICES;
        }
        if (IntStream.of(mask.values()).anyMatch(value -> value > 0) && ++binary == ENOUGH_BINARY) {
          break;
        }
      } catch (BadSampleException _) {
        // It is reported when it is served.
      }
    }
    return MaskOptions.Values.BINARY;
  }

  private static boolean isBinary(Mask mask) {
    return IntStream.of(mask.values()).allMatch(value -> value == 0 || value == WHITE);
  }

  private Mask decode(StoredSample stored) throws BadSampleException {
    MemorySegment file = stored.parts().get(part);
    if (file == null) {
      throw new BadSampleException("it has no mask");
    }
    return decoder.decode(file);
  }

  /** {@code isChosen} tells whether the meaning is the user's word, and not one that was found. */
  Mask read(StoredSample stored, MaskOptions.Values meaning, boolean isChosen)
      throws BadSampleException {
    Mask mask = decode(stored);
    if (meaning == MaskOptions.Values.INDICES) {
      if (mask.isLossy()) {
        throw new BadSampleException(
            "its mask is a JPEG, which does not keep class numbers. Save it as PNG");
      }
      return mask;
    }
    if (!isChosen && !mask.isLossy() && !isBinary(mask)) {
      throw new BadSampleException(
          "its mask has other values than the black and white of the first ones. Set the field's mask_values to \"indices\" or \"binary\"");
    }
    int[] values = mask.values();
    boolean hasLevels = IntStream.of(values).anyMatch(value -> value > 1) || mask.isLossy();
    for (int i = 0; hasLevels && i < values.length; i++) {
      values[i] = values[i] > WHITE / 2 ? 1 : 0;
    }
    return mask;
  }

  @Override
  public void close() {
    decoder.close();
  }
}
