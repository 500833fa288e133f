package io.batchbus.parquet;

import dev.hardwood.internal.encoding.RleBitPackingHybridDecoder;
import dev.hardwood.internal.metadata.DataPageHeaderV2;
import dev.hardwood.internal.metadata.PageHeader;
import dev.hardwood.internal.metadata.PageHeader.PageType;
import dev.hardwood.metadata.CompressionCodec;
import dev.hardwood.metadata.Encoding;
import io.batchbus.parquet.ChunkIndex.Value;
import io.batchbus.parquet.PageContent.InMemory;
import io.batchbus.parquet.PageContent.Stored;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.LongPredicate;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import org.jspecify.annotations.Nullable;

/**
 * Where the values of one page lie. Levels tell which rows are null, and only others have a value.
 *
 * <pre>
 * version 1:   compressed( u32 bytes of levels | levels | values )
 * version 2:   levels | compressed( values )
 * dictionary:  compressed( values )
 * values:      for each: u32 bytes | the bytes,  or  u8 bit width | numbers in the dictionary
 * </pre>
 */
final class PageIndex {
  /** Writers name BIT_PACKED for levels that a column does not have. */
  private static final Set<Encoding> ENCODINGS =
      Set.of(
          Encoding.PLAIN,
          Encoding.PLAIN_DICTIONARY,
          Encoding.RLE_DICTIONARY,
          Encoding.RLE,
          Encoding.BIT_PACKED);

  /** Unpacking a whole block for a smaller value would cost a good part of decoding it. */
  private static final int SMALL_VALUE_BYTES = 16 << 10;

  private static final int MAX_CHEAP_BLOCK_BYTES = 1 << 20;
  private static final int CHECKED_AT_ONCE = 64 << 10;
  private static final int NULL = -1;

  /** Each row's offset and size in that content. */
  @SuppressWarnings("ArrayRecordComponent") // It is never compared.
  private record Values(PageContent content, int[] offsets, int[] sizes) {}

  private final Chunk chunk;
  private final Chunk.Page page;
  private final Stored stored;

  /** Whether its content is as its writer left it, with the compression and the checksum. */
  private final boolean isPacked;

  private final @Nullable PageIndex dictionary;
  private final LongPredicate mayKeep;
  private @Nullable Values values;

  private PageIndex(
      Chunk chunk,
      Chunk.Page page,
      Stored stored,
      boolean isPacked,
      @Nullable PageIndex dictionary,
      LongPredicate mayKeep) {
    this.chunk = chunk;
    this.page = page;
    this.stored = stored;
    this.isPacked = isPacked;
    this.dictionary = dictionary;
    this.mayKeep = mayKeep;
  }

  static PageIndex inFile(
      Chunk chunk, Chunk.Page page, @Nullable PageIndex dictionary, LongPredicate mayKeep) {
    Stored stored = new Stored(page.contentStart(), page.header().compressedPageSize());
    return new PageIndex(chunk, page, stored, true, dictionary, mayKeep);
  }

  /** Takes a copy of the page's content that has been checked and unpacked. */
  static PageIndex ofUnpacked(
      Chunk chunk, Chunk.Page page, Stored copy, @Nullable PageIndex dictionary) {
    return new PageIndex(chunk, page, copy, false, dictionary, _ -> false);
  }

  static boolean supportsEncodings(Chunk chunk) {
    return ENCODINGS.containsAll(chunk.metadata().encodings());
  }

  Optional<Value> find(ByteSource file, int row) throws IOException {
    Values all = values(file);
    return all.sizes[row] == NULL
        ? Optional.empty()
        : Optional.of(new Value(all.content, all.offsets[row], all.sizes[row]));
  }

  boolean hasSmallBlocks(ByteSource file) throws IOException {
    return !(values(file).content instanceof SnappyContent snappy)
        || snappy.largestBlock() <= MAX_CHEAP_BLOCK_BYTES;
  }

  private synchronized Values values(ByteSource file) throws IOException {
    if (values == null) {
      values = index(file);
    }
    return values;
  }

  private Values index(ByteSource file) throws IOException {
    PageHeader header = page.header();
    if (isPacked && header.crc() != null && header.crc() != checksumOf(file, stored)) {
      throw wrongChecksum();
    }
    if (header.type() == PageType.DICTIONARY_PAGE) {
      PageContent content = unpacked(file, stored, header.uncompressedPageSize());
      int count = header.dictionaryPageHeader().numValues();
      Objects.checkIndex(count, content.size() / Integer.BYTES + 1);
      return plain(file, content, 0, count, IntStream.range(0, count).toArray());
    }
    if (header.type() == PageType.DATA_PAGE_V2) {
      DataPageHeaderV2 second = header.dataPageHeaderV2();
      int levels = second.repetitionLevelsByteLength() + second.definitionLevelsByteLength();
      int[] rows =
          rowsWithValues(
              stored.bytesAt(
                  file, second.repetitionLevelsByteLength(), second.definitionLevelsByteLength()));
      Stored rest = new Stored(stored.start() + levels, stored.size() - levels);
      PageContent content =
          second.isCompressed() && rest.size() > 0
              ? unpacked(file, rest, header.uncompressedPageSize() - levels)
              : rest;
      return decode(file, second.encoding(), content, 0, rows);
    }
    PageContent content = unpacked(file, stored, header.uncompressedPageSize());
    Encoding encoding = header.dataPageHeader().encoding();
    if (chunk.column().maxDefinitionLevel() == 0) {
      return decode(file, encoding, content, 0, rowsWithValues(new byte[0]));
    }
    if (header.dataPageHeader().definitionLevelEncoding() != Encoding.RLE) {
      throw new IOException("a page has levels in an obsolete encoding");
    }
    byte[] levels = content.bytesAt(file, Integer.BYTES, content.intAt(file, 0));
    return decode(file, encoding, content, Integer.BYTES + levels.length, rowsWithValues(levels));
  }

  static IOException wrongChecksum() {
    return new IOException("a page does not match its checksum");
  }

  private static int checksumOf(ByteSource file, Stored stored) throws IOException {
    CRC32 checksum = new CRC32();
    for (long at = 0; at < stored.size(); at += CHECKED_AT_ONCE) {
      checksum.update(
          stored.bytesAt(file, (int) at, (int) Math.min(CHECKED_AT_ONCE, stored.size() - at)));
    }
    return (int) checksum.getValue();
  }

  private PageContent unpacked(ByteSource file, Stored part, int size) throws IOException {
    return isPacked && chunk.metadata().codec() == CompressionCodec.SNAPPY
        ? new SnappyContent(file, part, size)
        : part;
  }

  private int[] rowsWithValues(byte[] packedLevels) throws IOException {
    int most = chunk.column().maxDefinitionLevel();
    int[] levels =
        numbers(packedLevels, Integer.SIZE - Integer.numberOfLeadingZeros(most), page.rows());
    return IntStream.range(0, levels.length).filter(row -> levels[row] == most).toArray();
  }

  private static int[] numbers(byte[] packed, int bits, int count) throws IOException {
    int[] numbers = new int[count];
    if (bits > 0 && count > 0) {
      Arrays.fill(numbers, NULL); // Hardwood may leave the rest of a short input unwritten.
      new RleBitPackingHybridDecoder(packed, bits).readInts(numbers, 0, count);
      if (IntStream.of(numbers).anyMatch(number -> number < 0)) {
        throw new IOException("a page has fewer values than its header says");
      }
    }
    return numbers;
  }

  private Values decode(
      ByteSource file, Encoding encoding, PageContent content, int start, int[] rows)
      throws IOException {
    if (encoding == Encoding.PLAIN || rows.length == 0) {
      return plain(file, content, start, page.rows(), rows);
    }
    if (dictionary == null
        || (encoding != Encoding.RLE_DICTIONARY && encoding != Encoding.PLAIN_DICTIONARY)) {
      throw new IOException("a page has another encoding than the footer says");
    }
    int bits = content.bytesAt(file, start, 1)[0];
    int[] entries =
        numbers(content.bytesAt(file, start + 1, content.size() - start - 1), bits, rows.length);
    Values known = dictionary.values(file);
    Values found = nulls(known.content, page.rows());
    for (int i = 0; i < rows.length; i++) {
      found.offsets[rows[i]] = known.offsets[entries[i]];
      found.sizes[rows[i]] = known.sizes[entries[i]];
    }
    return found;
  }

  private Values plain(ByteSource file, PageContent content, int start, int count, int[] rows)
      throws IOException {
    if (content.size() >= (long) SMALL_VALUE_BYTES * rows.length) {
      return followSizes(file, content, start, nulls(content, count), rows);
    }
    boolean isKept = content instanceof SnappyContent && mayKeep.test(content.size());
    try (Arena brief = Arena.ofConfined()) {
      MemorySegment memory = (isKept ? Arena.ofAuto() : brief).allocate(content.size());
      content.read(file, 0, memory);
      PageContent whole = new InMemory(memory);
      return followSizes(file, whole, start, nulls(isKept ? whole : content, count), rows);
    }
  }

  private static Values followSizes(
      ByteSource file, PageContent content, int start, Values found, int[] rows)
      throws IOException {
    int position = start;
    for (int row : rows) {
      found.sizes[row] = content.intAt(file, position);
      found.offsets[row] = position + Integer.BYTES;
      Objects.checkFromIndexSize(found.offsets[row], found.sizes[row], content.size());
      position = found.offsets[row] + found.sizes[row];
    }
    return found;
  }

  private static Values nulls(PageContent content, int count) {
    int[] sizes = new int[count];
    Arrays.fill(sizes, NULL);
    return new Values(content, new int[count], sizes);
  }
}
