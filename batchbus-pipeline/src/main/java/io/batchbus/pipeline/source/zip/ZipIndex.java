package io.batchbus.pipeline.source.zip;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.nio.charset.Charset;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import java.util.function.ToLongFunction;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.commons.compress.archivers.zip.ZipArchiveEntry;
import org.apache.commons.compress.archivers.zip.ZipFile;
import org.apache.commons.compress.archivers.zip.ZipMethod;

/** Reads the directory at the end of a zip archive. */
final class ZipIndex {
  private static final int MAX_MEMBERS = 10_000_000;
  private static final Set<Integer> METHODS =
      Stream.of(ZipMethod.STORED, ZipMethod.DEFLATED, ZipMethod.ENHANCED_DEFLATED, ZipMethod.BZIP2)
          .map(ZipMethod::getCode)
          .collect(Collectors.toSet());

  private ZipIndex() {}

  static ColumnTable of(Blob archive, Storage storage) {
    if (archive.size() < 0) {
      throw new BatchbusException(
          "the server of %s does not tell its size, which a zip archive needs. Download it"
              .formatted(archive));
    }
    List<ZipArchiveEntry> entries;
    try (ZipFile zip =
        ZipFile.builder()
            .setSeekableByteChannel(new BlobChannel(storage, archive))
            .setIgnoreLocalFileHeader(true) // Each would be a request.
            .get()) {
      entries = Collections.list(zip.getEntries());
    } catch (IOException e) {
      throw new BatchbusException(
          "%s is damaged, cut off, or one part of a split zip archive. Download or pack it again"
              .formatted(archive),
          e);
    }
    entries.removeIf(entry -> nameOf(entry).endsWith("/") || FileNames.isJunk(nameOf(entry)));
    if (entries.size() > MAX_MEMBERS) {
      throw new BatchbusException(
          "%s has over %s members. Pack it in parts".formatted(archive, Units.count(MAX_MEMBERS)));
    }
    for (ZipArchiveEntry entry : entries) {
      if (entry.getGeneralPurposeBit().usesEncryption()) {
        throw new BatchbusException(archive + " needs a password. Unpack it");
      }
      if (entry.isUnixSymlink()) {
        throw new BatchbusException(
            "%s holds the symbolic link %s. Unpack it, or pack it without zip's option -y"
                .formatted(archive, Printable.of(nameOf(entry))));
      }
      if (!METHODS.contains(entry.getMethod())) {
        throw new BatchbusException(
            "%s is compressed with %s, which Batchbus does not read. Unpack it"
                .formatted(archive, ZipMethod.getMethodByCode(entry.getMethod())));
      }
    }
    Function<ToLongFunction<ZipArchiveEntry>, long[]> column =
        value -> entries.stream().mapToLong(value).toArray();
    return new ColumnTable()
        .with("names", entries.stream().map(ZipIndex::nameOf).toList())
        .with("offsets", column.apply(ZipArchiveEntry::getLocalHeaderOffset))
        .with("packed sizes", column.apply(ZipArchiveEntry::getCompressedSize))
        .with("sizes", column.apply(ZipArchiveEntry::getSize))
        .with("checksums", column.apply(ZipArchiveEntry::getCrc))
        .with("methods", column.apply(ZipArchiveEntry::getMethod));
  }

  /** A name that is not UTF-8 is in the format's own code page, in which no two bytes are alike. */
  private static String nameOf(ZipArchiveEntry entry) {
    byte[] raw = entry.getRawName();
    String name = new String(raw, UTF_8);
    return FileNames.relative(
        (name.indexOf('\ufffd') < 0 ? name : new String(raw, Charset.forName("IBM437")))
            .replace('\\', '/'));
  }
}
