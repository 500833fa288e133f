package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.decode.Mask;
import io.batchbus.pipeline.image.decode.MaskDecoder;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/** Gives the class of each pixel of a sample, for one thread. */
final class MaskReader implements AutoCloseable {
  private final MaskDecoder decoder;
  private final String part;

  MaskReader(String part, DecodeOptions options) {
    this.part = part;
    decoder = new MaskDecoder(options.appliesOrientation());
  }

  Mask decode(StoredSample stored) throws BadSampleException {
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
    boolean areIndices = meaning == MaskOptions.Values.INDICES;
    MaskKind kind = areIndices ? MaskKind.CLASSES : MaskKind.of(mask);
    if (kind == MaskKind.CLASSES && mask.isLossy()) {
      throw new BadSampleException(
          "its mask is a JPEG, which does not keep class numbers. Save it as PNG");
    }
    if (kind == MaskKind.PLAIN
        || areIndices
        || (kind == MaskKind.CLASSES && meaning == MaskOptions.Values.AUTO)) {
      return mask;
    }
    if (kind == MaskKind.CLASSES && !isChosen) {
      throw new BadSampleException(
          "its mask has classes, and most others are black and white. Set the field's mask_values to \"indices\" or \"binary\"");
    }
    int[] values = mask.values();
    int background = kind == MaskKind.CLASSES ? 0 : MaskKind.whiteOf(mask) / 2;
    Arrays.setAll(values, at -> values[at] > background ? 1 : 0);
    return mask;
  }

  @Override
  public void close() {
    decoder.close();
  }
}
