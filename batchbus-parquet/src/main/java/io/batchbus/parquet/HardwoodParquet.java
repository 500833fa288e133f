package io.batchbus.parquet;

import dev.hardwood.HardwoodContext;
import dev.hardwood.internal.reader.HardwoodContextImpl;
import dev.hardwood.reader.ParquetFileReader;
import io.batchbus.pipeline.source.parquet.ParquetReader;
import io.batchbus.pipeline.source.table.TableFile;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import java.io.IOException;
import java.util.List;
import java.util.function.LongPredicate;
import java.util.logging.Level;
import java.util.logging.Logger;

/** Parquet through the Hardwood library. */
public final class HardwoodParquet implements ParquetReader {
  /** Its threads serve every file of a source. */
  private final HardwoodContext context = HardwoodContext.create();

  /** Silences Hardwood's start-up notice. A logger keeps its level only while it is held. */
  private final Logger log = Logger.getLogger("dev.hardwood");

  public HardwoodParquet() {
    log.setLevel(Level.WARNING);
  }

  @Override
  public TableFile open(Storage storage, Blob file) throws IOException {
    return new HardwoodTable(readerOf(storage, file));
  }

  private ParquetFileReader readerOf(Storage storage, Blob file) throws IOException {
    if (file.size() < 0) {
      throw new IOException("its server does not tell its size");
    }
    return ParquetFileReader.open(new StorageInput(storage, file), context);
  }

  @Override
  public BinaryColumns locate(
      Storage storage, Blob file, List<String> columns, LongPredicate mayKeep) throws IOException {
    try (ParquetFileReader reader = readerOf(storage, file)) {
      ChunkDecoder decoder = new ChunkDecoder((HardwoodContextImpl) context);
      return new ChunkedColumns(reader, columns, storage, file, decoder, mayKeep);
    }
  }
}
