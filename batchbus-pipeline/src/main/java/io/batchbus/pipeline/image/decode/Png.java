package io.batchbus.pipeline.image.decode;

import io.batchbus.source.BadSampleException;

/** PNG, through libpng. */
final class Png {
  private static final int FIRST_CHUNK = 8;
  private static final int CHUNK_OVERHEAD = 12; // Length, type and checksum.

  private Png() {}

  static StoredImage open(FileBytes file, NativeCodecs codecs) throws BadSampleException {
    if (!file.has(FIRST_CHUNK + 4, "IHDR")) {
      throw new BadSampleException("the PNG has no header");
    }
    long width = file.bigEndian(FIRST_CHUNK + 8, 4);
    long height = file.bigEndian(FIRST_CHUNK + 12, 4);
    return codecs.wholeImage(NativeCodecs.Guard.PNG, file, width, height, orientation(file), 0);
  }

  private static Orientation orientation(FileBytes file) {
    for (long at = FIRST_CHUNK; at + CHUNK_OVERHEAD <= file.size(); ) {
      long length = file.bigEndian(at, 4);
      if (file.has(at + 4, "eXIf") && at + 8 + length <= file.size()) {
        return Orientation.fromExif(file.slice(at + 8, length));
      }
      at += CHUNK_OVERHEAD + length;
    }
    return Orientation.UPRIGHT;
  }
}
