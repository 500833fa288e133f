package io.batchbus.pipeline.source.tar;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.keyed.KeyedFiles;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.StoredSample;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.foreign.ValueLayout;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.zip.GZIPOutputStream;

/**
 * Fuzzes the tar index. It may refuse a shard, but must throw nothing else, and what it lists must
 * be readable. A plain shard is indexed by seeking and a gzipped one by reading: both must agree.
 */
public final class TarTarget {
  private static final int RECORD_BYTES = 512;
  private static final int CHECKSUM_AT = 148;
  private static final Storage STORAGE = new Storage(Duration.ofSeconds(10), _ -> {});
  private static Path file;

  private record Shard(List<String> keys, List<Map<String, String>> samples, boolean isWhole) {}

  public static void fuzzerTestOneInput(byte[] input) throws IOException {
    byte[] tar = withChecksums(input);
    Optional<Shard> plain = read(tar);
    if (tar.length > 0 && tar[0] != 0x1f) {
      Optional<Shard> gzipped = read(gzipped(tar));
      // A header may claim more than a gzipped shard may unpack to, which is refused at once.
      boolean isOverLimit = gzipped.isEmpty() && plain.filter(Shard::isWhole).isEmpty();
      if (!isOverLimit && !plain.equals(gzipped)) {
        throw new AssertionError("plain: %s, gzipped: %s".formatted(plain, gzipped));
      }
    }
  }

  /** Otherwise nearly every change to a header would end at its checksum. */
  private static byte[] withChecksums(byte[] input) {
    byte[] tar = input.clone();
    for (int at = 0; at + RECORD_BYTES <= tar.length; at += RECORD_BYTES) {
      if (tar[at + 257] == 'u') { // As in "ustar".
        Arrays.fill(tar, at + CHECKSUM_AT, at + CHECKSUM_AT + 8, (byte) ' ');
        int sum = 0;
        for (int i = 0; i < RECORD_BYTES; i++) {
          sum += tar[at + i] & 0xff;
        }
        System.arraycopy("%06o\0".formatted(sum).getBytes(ISO_8859_1), 0, tar, at + CHECKSUM_AT, 7);
      }
    }
    return tar;
  }

  private static byte[] gzipped(byte[] content) throws IOException {
    ByteArrayOutputStream packed = new ByteArrayOutputStream();
    try (OutputStream output = new GZIPOutputStream(packed)) {
      output.write(content);
    }
    return packed.toByteArray();
  }

  private static Optional<Shard> read(byte[] content) throws IOException {
    if (file == null) {
      file = Files.createTempFile("fuzz", ".tar");
      file.toFile().deleteOnExit();
    }
    Blob blob = STORAGE.stat(Files.write(file, content).toString());
    ColumnTable index;
    try {
      index = TarIndex.of(blob, STORAGE, Optional::empty);
    } catch (BatchbusException refused) {
      return Optional.empty();
    }
    KeyedFiles files = new KeyedFiles(blob, index);
    TarShard shard = new TarShard(0, blob, files, index);
    List<Map<String, String>> samples = new ArrayList<>();
    if (files.size() > 0) {
      shard.read(0, files.size(), STORAGE).forEach(sample -> samples.add(texts(sample)));
    }
    for (int sample = 0; !shard.isCompressed && sample < files.size(); sample++) {
      if (!texts(shard.read(sample, ReadBuffer.HEAP)).equals(samples.get(sample))) {
        throw new AssertionError("a sample differs when it is read alone");
      }
    }
    return Optional.of(new Shard(files.keys(), samples, index.texts("damage").contains("")));
  }

  private static Map<String, String> texts(StoredSample sample) {
    Map<String, String> texts = new TreeMap<>();
    sample
        .parts()
        .forEach(
            (field, bytes) ->
                texts.put(field, new String(bytes.toArray(ValueLayout.JAVA_BYTE), ISO_8859_1)));
    return texts;
  }
}
