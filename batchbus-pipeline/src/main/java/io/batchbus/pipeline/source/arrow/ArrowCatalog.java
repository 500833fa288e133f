package io.batchbus.pipeline.source.arrow;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.PieceCutter;
import io.batchbus.pipeline.source.table.IndexedTable;
import io.batchbus.pipeline.source.table.TableCatalog;
import io.batchbus.pipeline.source.table.TableIndex;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.Pieces;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** Reads the bytes of a table in Arrow files: in place if it can, and otherwise in pieces. */
abstract class ArrowCatalog extends TableCatalog {
  final List<ArrowShard> shards;

  /** The first sample of each shard, and then the number of samples. */
  final int[] shardStarts;

  private final long checksum;

  private ArrowCatalog(IndexedTable table, List<ArrowShard> shards) {
    super(table);
    this.shards = shards;
    checksum = table.checksum();
    shardStarts = new int[shards.size() + 1];
    for (int number = 0; number < shards.size(); number++) {
      shardStarts[number + 1] = shardStarts[number] + shards.get(number).size;
    }
  }

  static Catalog of(
      ArrowReader arrow, IndexedTable table, List<TableIndex> indexes, ListingContext context) {
    List<ArrowShard> shards =
        indexes.stream()
            .filter(index -> index.samples() > 0)
            .map(index -> new ArrowShard(index, table.parts()))
            .toList();
    return shards.stream()
            .anyMatch(shard -> shard.isCompressed() || Storage.isRemote(shard.file.name()))
        ? new InPieces(arrow, table, shards, context)
        : new InPlace(table, shards);
  }

  @Override
  public long details() {
    return checksum;
  }

  private static final class InPlace extends ArrowCatalog implements Catalog.BySample {
    InPlace(IndexedTable table, List<ArrowShard> shards) {
      super(table, shards);
    }

    @Override
    public StoredSample read(int sample, ReadBuffer buffer) {
      int number = Pieces.runOf(shardStarts, sample);
      return stored(sample, shards.get(number).read(sample - shardStarts[number], buffer));
    }
  }

  /** A piece is a record batch if its file is compressed, and otherwise a few megabytes. */
  private static final class InPieces extends ArrowCatalog implements Catalog.ByPiece {
    private final ArrowReader arrow;
    private final Storage storage;
    private final int[] pieceStarts;
    private final PieceCutter pieces = new PieceCutter();

    InPieces(
        ArrowReader arrow, IndexedTable table, List<ArrowShard> shards, ListingContext context) {
      super(table, shards);
      this.arrow = arrow;
      storage = context.storage();
      for (ArrowShard shard : shards) {
        pieces.addShard(
            shard.size,
            shard::bytesOf,
            shard.isCompressed()
                ? (_, next) -> Arrays.binarySearch(groupStarts(), next) >= 0
                : (bytes, _) -> bytes >= context.pieceBytes());
      }
      pieceStarts = pieces.starts();
    }

    @Override
    public int[] pieceStarts() {
      return pieceStarts;
    }

    @Override
    public long pieceBytes(int piece) {
      return pieces.bytesOf(piece);
    }

    @Override
    public List<StoredSample> readPiece(int piece) {
      int first = pieceStarts[piece];
      int count = pieceStarts[piece + 1] - first;
      int number = Pieces.runOf(shardStarts, first);
      ArrowShard shard = shards.get(number);
      int from = first - shardStarts[number];
      List<Map<String, MemorySegment>> rows =
          ArrowFormat.ARROW.read(shard.file, () -> shard.read(from, from + count, arrow, storage));
      return IntStream.range(0, count).mapToObj(n -> stored(first + n, rows.get(n))).toList();
    }
  }
}
