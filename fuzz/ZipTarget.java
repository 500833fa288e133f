package io.batchbus.pipeline.source.zip;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;

/** Fuzzes zip archives. One may be refused, and a member may be bad, but nothing else may fail. */
public final class ZipTarget {
  private static final Storage STORAGE = new Storage(Duration.ofSeconds(10), _ -> {});
  private static Path file;

  public static void fuzzerTestOneInput(byte[] input) throws IOException {
    if (file == null) {
      file = Files.createTempFile("fuzz", ".zip");
      file.toFile().deleteOnExit();
    }
    Blob archive = STORAGE.stat(Files.write(file, input).toString());
    ColumnTable index;
    ZipStore store;
    try {
      index = ZipIndex.of(archive, STORAGE);
      store = new ZipStore(STORAGE, "", List.of(archive), List.of(index));
    } catch (BatchbusException refused) {
      return;
    }
    for (String name : index.texts("names")) {
      try {
        store.open(name, 0, -1);
      } catch (NoSuchFileException bad) {
        // That is how a store says that a sample is bad.
      }
    }
  }
}
