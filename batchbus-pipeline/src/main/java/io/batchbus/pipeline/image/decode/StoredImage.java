package io.batchbus.pipeline.image.decode;

import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;

/**
 * A file whose header has been read. Its size is as claimed there, before any orientation.
 *
 * @param libraryBytes about how much its library allocates while it decodes
 */
record StoredImage(
    long width, long height, Orientation orientation, long libraryBytes, RegionDecoder decoding) {
  /**
   * Call it only once the size has been found sane. It takes from the scratch once, before its
   * library runs.
   */
  interface RegionDecoder {
    Pixels decode(Region region, ReadBuffer scratch) throws BadSampleException;
  }
}
