package io.batchbus.pipeline.fetch;

import io.batchbus.pipeline.fetch.SpillingCatalog.SpilledPiece;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Pieces;
import io.batchbus.source.StoredSample;
import java.util.List;
import java.util.Optional;

/** Reads a few samples of a catalog that is not served, on one thread. It holds one piece. */
public final class SampleCursor implements AutoCloseable {
  private final Catalog catalog;
  private List<StoredSample> held = List.of();
  private int heldPiece = -1;

  public SampleCursor(Catalog catalog) {
    this.catalog = catalog;
  }

  public StoredSample read(int sample) throws BadSampleException {
    if (!(catalog instanceof Catalog.ByPiece packed)) {
      return ((Catalog.BySample) catalog).read(sample, ReadBuffer.HEAP);
    }
    Optional<Catalog.SampleReader> inPlace = packed.inPlace();
    if (inPlace.isPresent()) {
      return inPlace.get().read(sample, ReadBuffer.HEAP);
    }
    int piece = Pieces.runOf(packed.pieceStarts(), sample);
    if (piece != heldPiece) {
      close();
      held = packed.readPiece(piece);
      heldPiece = piece;
    }
    return held.get(sample - packed.pieceStarts()[piece]);
  }

  @Override
  public void close() {
    if (held instanceof SpilledPiece spilled) {
      spilled.close();
    }
    held = List.of();
    heldPiece = -1;
  }
}
