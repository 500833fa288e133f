package io.batchbus.pipeline.image.decode;

import io.batchbus.source.BadSampleException;

/** The first page of a TIFF, through libtiff. */
final class Tiff {
  private Tiff() {}

  static StoredImage open(FileBytes file, NativeCodecs codecs) throws BadSampleException {
    codecs.describe(NativeCodecs.Guard.TIFF, file);
    Orientation orientation = Orientation.of(codecs.orientation());
    return codecs.wholeImage(
        NativeCodecs.Guard.TIFF,
        file,
        codecs.imageWidth(),
        codecs.imageHeight(),
        orientation,
        codecs.libraryBytes());
  }
}
