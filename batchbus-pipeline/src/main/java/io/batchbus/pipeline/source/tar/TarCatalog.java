package io.batchbus.pipeline.source.tar;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.PieceCutter;
import io.batchbus.pipeline.source.keyed.KeyedCatalog;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.util.List;
import java.util.Optional;

/** The samples of tar files. Local plain ones are read sample by sample, and others in pieces. */
abstract sealed class TarCatalog extends KeyedCatalog {
  private final List<TarShard> shards;

  private TarCatalog(List<TarShard> shards, Optional<Labels> labels, ListingContext context) {
    super(shards.stream().map(shard -> shard.files).toList(), labels, context);
    this.shards = shards;
  }

  static Catalog of(List<TarShard> shards, Optional<Labels> labels, ListingContext context) {
    return shards.stream()
            .anyMatch(shard -> shard.isCompressed || Storage.isRemote(shard.blob.name()))
        ? new InPieces(shards, labels, context)
        : new InPlace(shards, labels, context);
  }

  @Override
  public boolean isRemote() {
    return shards.stream().anyMatch(shard -> Storage.isRemote(shard.blob.name()));
  }

  @Override
  public String key(int sample) {
    return TarIndex.keyOf(shardOf(sample).blob, keyOf(sample));
  }

  @Override
  public Optional<String> version(int sample) throws BadSampleException {
    Blob blob = shardOf(sample).blob;
    blob.requireUnchanged();
    return Optional.of(shardOf(sample).versionOf(within(sample)));
  }

  TarShard shardOf(int sample) {
    return shards.get(partOf(sample));
  }

  private static final class InPlace extends TarCatalog implements Catalog.BySample {
    InPlace(List<TarShard> shards, Optional<Labels> labels, ListingContext context) {
      super(shards, labels, context);
    }

    @Override
    public StoredSample read(int sample, ReadBuffer buffer) {
      return shardOf(sample).read(within(sample), buffer);
    }
  }

  private static final class InPieces extends TarCatalog implements Catalog.ByPiece {
    private final Storage storage;
    private final int[] pieceStarts;
    private final PieceCutter pieces = new PieceCutter();

    InPieces(List<TarShard> shards, Optional<Labels> labels, ListingContext context) {
      super(shards, labels, context);
      storage = context.storage();
      for (TarShard shard : shards) {
        boolean isOnePiece = shard.isCompressed || !shard.isInOrder();
        pieces.addShard(
            shard.files.size(),
            shard::bytesOf,
            (bytes, _) -> !isOnePiece && bytes >= context.pieceBytes());
      }
      pieceStarts = pieces.starts();
    }

    @Override
    public int[] pieceStarts() {
      return pieceStarts;
    }

    @Override
    public long partitionKey(int sample) {
      return shardOf(sample).number;
    }

    @Override
    public long pieceBytes(int piece) {
      return pieces.bytesOf(piece);
    }

    @Override
    public List<StoredSample> readPiece(int piece) {
      int first = pieceStarts[piece];
      return shardOf(first)
          .read(within(first), within(first) + pieceStarts[piece + 1] - first, storage);
    }
  }
}
