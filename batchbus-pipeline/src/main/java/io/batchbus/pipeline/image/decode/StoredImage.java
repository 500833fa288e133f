package io.batchbus.pipeline.image.decode;

import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;

/**
 * A file whose header has been read. Its size is as claimed there, before any orientation.
 *
 * @param libraryBytes about how much its library allocates while it decodes
 */
record StoredImage(
    long width, long height, Orientation orientation, long libraryBytes, Decoding decoding) {
  static StoredImage ofPixels(
      long width, long height, Orientation orientation, long libraryBytes, RegionDecoder decoder) {
    return new StoredImage(width, height, orientation, libraryBytes, decoder);
  }

  /** Call it only once the size has been found sane. */
  sealed interface Decoding {}

  /** It takes from the scratch once, before its library runs. */
  non-sealed interface RegionDecoder extends Decoding {
    Pixels decode(Region region, ReadBuffer scratch) throws BadSampleException;
  }

  /** It takes from the scratch at most once. */
  non-sealed interface PlaneDecoder extends Decoding {
    Planes.Sampling sampling();

    Planes decode(Region region, ReadBuffer scratch) throws BadSampleException;
  }
}
