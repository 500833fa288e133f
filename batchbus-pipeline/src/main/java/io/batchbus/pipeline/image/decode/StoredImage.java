package io.batchbus.pipeline.image.decode;

import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.BadSampleException;

/** A file whose header has been read. Its size is as claimed there, before any orientation. */
record StoredImage(long width, long height, Orientation orientation, RegionDecoder decoding) {
  /** Call it only once the size has been found sane. */
  interface RegionDecoder {
    Pixels decode(Region region, Scratch scratch) throws BadSampleException;
  }
}
