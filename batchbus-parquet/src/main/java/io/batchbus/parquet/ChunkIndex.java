package io.batchbus.parquet;

import dev.hardwood.internal.metadata.PageHeader.PageType;
import dev.hardwood.metadata.CompressionCodec;
import java.io.IOException;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.util.NavigableMap;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.LongPredicate;
import org.jspecify.annotations.Nullable;

/**
 * Finds single values in a chunk of a local file. It lists the pages when the first is wanted, and
 * a page's values when the first of those is, so a start costs the same at any size.
 */
final class ChunkIndex {
  private static final Set<CompressionCodec> CODECS =
      Set.of(CompressionCodec.UNCOMPRESSED, CompressionCodec.SNAPPY);

  /** Where a value lies. */
  record Value(PageContent content, int offset, int size) {}

  final Chunk chunk;

  private final LongPredicate mayKeep;

  /** The pages of values, under their first rows. */
  private @Nullable NavigableMap<Integer, PageIndex> pages;

  ChunkIndex(Chunk chunk, LongPredicate mayKeep) {
    this.chunk = chunk;
    this.mayKeep = mayKeep;
  }

  boolean isSupported() {
    return CODECS.contains(chunk.metadata().codec()) && PageIndex.supportsEncodings(chunk);
  }

  /** Returns nothing for a null. */
  Optional<Value> find(FileChannel file, int row) throws IOException {
    var page = pages(file).floorEntry(row);
    return page.getValue().find(ByteSource.of(file), row - page.getKey());
  }

  boolean startsInSmallBlocks(FileChannel file) throws IOException {
    return pages(file).firstEntry().getValue().hasSmallBlocks(ByteSource.of(file));
  }

  private synchronized NavigableMap<Integer, PageIndex> pages(FileChannel file) throws IOException {
    if (pages == null) {
      NavigableMap<Integer, PageIndex> found = new TreeMap<>();
      @Nullable PageIndex[] dictionary = {null};
      int[] row = {0};
      chunk.forEachPage(
          Channels.newInputStream(file.position(chunk.start())),
          (page, input) -> {
            input.skipNBytes(page.end() - page.start());
            PageIndex index = PageIndex.inFile(chunk, page, dictionary[0], mayKeep);
            if (page.header().type() == PageType.DICTIONARY_PAGE) {
              dictionary[0] = index;
            } else if (page.rows() > 0) {
              found.put(row[0], index);
              row[0] += page.rows();
            }
          });
      pages = found;
    }
    return pages;
  }
}
