package io.batchbus.pipeline.image.decode;

import io.batchbus.source.BadSampleException;

/** The first page of a TIFF, through libtiff. */
final class Tiff {
  private Tiff() {}

  static StoredImage open(Bytes file, NativeCodecs codecs) throws BadSampleException {
    codecs.describe(NativeCodecs.Guard.TIFF, file);
    long width = codecs.imageWidth();
    long height = codecs.imageHeight();
    return new StoredImage(
        width,
        height,
        Orientation.of(codecs.orientation()),
        (region, scratch) ->
            codecs
                .decode(NativeCodecs.Guard.TIFF, file, (int) width, (int) height, scratch)
                .part(region));
  }
}
