package io.batchbus.parquet;

import com.github.luben.zstd.ZstdInputStreamNoFinalizer;
import dev.hardwood.internal.metadata.DataPageHeaderV2;
import dev.hardwood.internal.metadata.PageHeader;
import dev.hardwood.internal.metadata.PageHeader.PageType;
import dev.hardwood.metadata.CompressionCodec;
import io.batchbus.parquet.ChunkIndex.Value;
import io.batchbus.parquet.PageContent.Stored;
import io.batchbus.pipeline.source.parquet.Spill;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.zip.CRC32;
import java.util.zip.CheckedInputStream;
import java.util.zip.GZIPInputStream;
import org.apache.commons.io.input.BoundedInputStream;
import org.jspecify.annotations.Nullable;

/**
 * Streams a chunk's pages into a spill without their compression, and finds the values there. A
 * page of large values is never whole in memory: pyarrow puts 1,024 into one, which for photos is
 * 100 MB.
 */
final class ChunkUnpacker {
  private static final Set<CompressionCodec> CODECS =
      Set.of(
          CompressionCodec.UNCOMPRESSED,
          CompressionCodec.SNAPPY,
          CompressionCodec.ZSTD,
          CompressionCodec.GZIP);

  private static final int GZIP_BUFFER_BYTES = 64 << 10;

  /** Zstandard's greatest window, which its streams refuse by default. */
  private static final int MAX_WINDOW_LOG = 31;

  private final Chunk chunk;
  private final Spill spill;
  private final List<Optional<Value>> values = new ArrayList<>();
  private @Nullable PageIndex dictionary;

  private ChunkUnpacker(Chunk chunk, Spill spill) {
    this.chunk = chunk;
    this.spill = spill;
  }

  static boolean supports(Chunk chunk) {
    return CODECS.contains(chunk.metadata().codec()) && PageIndex.supportsEncodings(chunk);
  }

  /** Takes the chunk's bytes, and returns where each row's value now lies. */
  static List<Optional<Value>> unpack(Chunk chunk, InputStream stored, Spill spill)
      throws IOException {
    ChunkUnpacker unpacker = new ChunkUnpacker(chunk, spill);
    chunk.forEachPage(stored, unpacker::add);
    return unpacker.values;
  }

  private void add(Chunk.Page page, InputStream input) throws IOException {
    boolean isDictionary = page.header().type() == PageType.DICTIONARY_PAGE;
    if (!isDictionary && page.rows() == 0) {
      input.skipNBytes(page.end() - page.start());
      return;
    }
    input.skipNBytes(page.contentStart() - page.start());
    Stored content = new Stored(spill.size(), page.header().uncompressedPageSize());
    copyChecked(page.header(), input);
    if (spill.size() != content.start() + content.size()) {
      throw new IOException("a page has another size than its header says");
    }
    PageIndex index = PageIndex.ofUnpacked(chunk, page, content, dictionary);
    if (isDictionary) {
      dictionary = index;
    }
    for (int row = 0; row < page.rows(); row++) {
      values.add(index.find(spill::read, row));
    }
  }

  private void copyChecked(PageHeader header, InputStream input) throws IOException {
    CRC32 checksum = new CRC32();
    InputStream content =
        first(
            header.compressedPageSize(),
            header.crc() == null ? input : new CheckedInputStream(input, checksum));
    DataPageHeaderV2 second = header.dataPageHeaderV2();
    int levels =
        second == null
            ? 0
            : second.repetitionLevelsByteLength() + second.definitionLevelsByteLength();
    first(levels, content).transferTo(spill);
    boolean isCompressed =
        (second == null || second.isCompressed()) && header.compressedPageSize() > levels;
    decompress(
        isCompressed ? chunk.metadata().codec() : CompressionCodec.UNCOMPRESSED,
        content,
        header.uncompressedPageSize() - levels);
    content.transferTo(OutputStream.nullOutputStream());
    if (header.crc() != null && header.crc() != (int) checksum.getValue()) {
      throw PageIndex.wrongChecksum();
    }
  }

  private void decompress(CompressionCodec codec, InputStream packed, int size) throws IOException {
    if (codec == CompressionCodec.SNAPPY) {
      try (Spill copy = spill.another()) {
        Stored all = new Stored(0, (int) packed.transferTo(copy));
        new SnappyContent(copy::read, all, size).writeTo(copy::read, spill);
      }
      return;
    }
    try (InputStream unpacked =
        switch (codec) {
          case ZSTD -> new ZstdInputStreamNoFinalizer(packed).setLongMax(MAX_WINDOW_LOG);
          case GZIP -> new GZIPInputStream(packed, GZIP_BUFFER_BYTES);
          default -> packed;
        }) {
      first(size + 1L, unpacked).transferTo(spill); // One more, to notice a longer page.
    }
  }

  /** Closing the result leaves the input open. */
  private static InputStream first(long bytes, InputStream input) throws IOException {
    if (bytes < 0) {
      throw new IOException("a page has a negative size");
    }
    return BoundedInputStream.builder()
        .setInputStream(input)
        .setMaxCount(bytes)
        .setPropagateClose(false)
        .get();
  }
}
