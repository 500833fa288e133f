package io.batchbus.pipeline.source.zip;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.pipeline.storage.Store;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.ByteArrayInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.NoSuchFileException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.zip.CRC32;
import org.apache.commons.compress.archivers.zip.ZipMethod;
import org.apache.commons.compress.compressors.bzip2.BZip2CompressorInputStream;
import org.apache.commons.compress.compressors.deflate.DeflateCompressorInputStream;
import org.apache.commons.compress.compressors.deflate.DeflateParameters;
import org.apache.commons.compress.compressors.deflate64.Deflate64CompressorInputStream;

/**
 * The members of zip archives, under names such as {@code zip://pets.zip/cat/1.jpg}. So whatever
 * can be served from a bucket's prefix can be served from an archive.
 */
public final class ZipStore implements Store {
  private static final int HEADER_BYTES = 30;
  private static final int HEADER_LENGTHS_AT = 26;

  /** Enough for nearly any header with its name, which is then read along with the member. */
  private static final int USUAL_HEADER_BYTES = 512;

  private record Member(Blob archive, ColumnTable index, int number) {
    long get(String column) {
      return index.integers(column)[number];
    }

    Blob blob(String name) {
      return new Blob(name, get("sizes"), get("sizes") + "/" + get("checksums"));
    }
  }

  private final Storage storage;
  private final Map<String, Member> members = new HashMap<>();

  ZipStore(Storage storage, String prefix, List<Blob> archives, List<ColumnTable> indexes) {
    this.storage = storage;
    for (int part = 0; part < archives.size(); part++) {
      List<String> paths = indexes.get(part).texts("names");
      for (int number = 0; number < paths.size(); number++) {
        Member member = new Member(archives.get(part), indexes.get(part), number);
        Member other = members.put(prefix + paths.get(number), member);
        if (other != null && other.get("checksums") != member.get("checksums")) {
          throw new BatchbusException(
              "%s and %s have different files called %s. Serve one archive, or unpack them"
                  .formatted(other.archive(), member.archive(), Printable.of(paths.get(number))));
        }
      }
    }
  }

  public static boolean isZip(String name) {
    return FileNames.suffix(name).equals("zip");
  }

  /** Lets the context's storage read the archives as one folder, and returns its prefix. */
  public static String mount(List<Blob> archives, ListingContext context) {
    Storage storage = context.storage();
    String name = archives.size() > 1 ? "archives" : FileNames.nameOf(archives.getFirst().name());
    String prefix = Storage.IN_ARCHIVE + name + "/";
    List<ColumnTable> indexes =
        ListingContext.forEach(
            archives,
            archive -> context.indexOf(archive, "zip", () -> ZipIndex.of(archive, storage)));
    ZipStore store = new ZipStore(storage, prefix, archives, indexes);
    storage.mount(store, archives.stream().anyMatch(each -> Storage.isRemote(each.name())));
    return prefix;
  }

  private Member find(String name) throws NoSuchFileException {
    Member member = members.get(name);
    if (member == null) {
      throw new NoSuchFileException(name, null, "the archive has no such file");
    }
    return member;
  }

  @Override
  public Blob stat(String name) throws IOException {
    return find(name).blob(name);
  }

  @Override
  public ListingPage list(String prefix, String token) {
    return new ListingPage(
        members.entrySet().stream()
            .filter(entry -> entry.getKey().startsWith(prefix))
            .map(entry -> entry.getValue().blob(entry.getKey()))
            .toList(),
        "");
  }

  /**
   * Unpacks the whole member first, so that no byte is handed over before its checksum is right.
   */
  @Override
  public Body open(String name, long from, long to) throws IOException {
    Member member = find(name);
    long size = member.get("sizes");
    if (Math.max(size, member.get("packed sizes")) > LocalFiles.MAX_BYTES) {
      throw new NoSuchFileException(
          name, null, "it has over " + Units.bytes(LocalFiles.MAX_BYTES) + ". Unpack the archive");
    }
    try (InputStream input = unpack(member)) {
      byte[] content = input.readNBytes((int) size);
      CRC32 checksum = new CRC32();
      checksum.update(content);
      if (content.length < size || checksum.getValue() != member.get("checksums")) {
        throw new IOException("its checksum is wrong");
      }
      return new Body(member.blob(name), 0, new ByteArrayInputStream(content));
    } catch (IOException e) {
      // Storage would try any other failure again.
      throw new NoSuchFileException(name, null, "it is damaged in the archive: " + e.getMessage());
    }
  }

  private InputStream unpack(Member member) throws IOException {
    Blob archive = member.archive();
    long start = member.get("offsets");
    int packed = (int) member.get("packed sizes");
    if (start < 0 || packed < 0 || packed > archive.size() - start) {
      throw new EOFException("it is not within the archive");
    }
    byte[] stored =
        storage.read(
            archive, start, Math.clamp(archive.size() - start, 0, USUAL_HEADER_BYTES + packed));
    if (stored.length < HEADER_BYTES) {
      throw new EOFException("it is cut off");
    }
    ByteBuffer lengths = ByteBuffer.wrap(stored).order(ByteOrder.LITTLE_ENDIAN);
    int header =
        HEADER_BYTES + lengths.getChar(HEADER_LENGTHS_AT) + lengths.getChar(HEADER_LENGTHS_AT + 2);
    InputStream data =
        header + packed <= stored.length
            ? new ByteArrayInputStream(stored, header, packed)
            : new ByteArrayInputStream(storage.read(archive, start + header, packed));
    DeflateParameters bare = new DeflateParameters();
    bare.setWithZlibHeader(false);
    return switch (ZipMethod.getMethodByCode((int) member.get("methods"))) {
      case DEFLATED -> new DeflateCompressorInputStream(data, bare);
      case ENHANCED_DEFLATED -> new Deflate64CompressorInputStream(data);
      case BZIP2 -> new BZip2CompressorInputStream(data);
      default -> data;
    };
  }
}
