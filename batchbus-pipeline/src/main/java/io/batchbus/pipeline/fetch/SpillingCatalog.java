package io.batchbus.pipeline.fetch;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.StoredSample;
import java.util.AbstractList;

/** A packed source that keeps the pieces that it has read outside the heap. */
public interface SpillingCatalog extends Catalog.ByPiece {
  @Override
  SpilledPiece readPiece(int piece);

  /** Returns how much of a piece's content stays in the heap, at most. */
  long maxHeapBytes();

  /** Its samples are copied out as they are asked for, until it is closed. */
  abstract class SpilledPiece extends AbstractList<StoredSample> implements AutoCloseable {
    public abstract StoredSample read(int index, ReadBuffer buffer);

    @Override
    public final StoredSample get(int index) {
      return read(index, ReadBuffer.HEAP);
    }

    @Override
    public abstract void close();
  }
}
