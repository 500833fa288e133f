package io.batchbus.parquet;

import dev.hardwood.internal.metadata.PageHeader;
import dev.hardwood.internal.thrift.PageHeaderReader;
import dev.hardwood.internal.thrift.ThriftCompactReader;
import dev.hardwood.metadata.ColumnChunk;
import dev.hardwood.metadata.ColumnMetaData;
import dev.hardwood.schema.ColumnSchema;
import java.io.BufferedInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.Map;

/** One column's part of one row group: a dictionary page at most, and then pages of values. */
record Chunk(ColumnSchema column, ColumnMetaData metadata, long start, int rows) {
  private static final int USUAL_HEADER_BYTES = 256;

  /** A header may hold its page's least and greatest value in full. */
  private static final int MAX_HEADER_BYTES = 64 << 20;

  /** A page, and where its header and its content start in the file. */
  record Page(PageHeader header, long start, long contentStart) {
    long end() {
      return contentStart + header.compressedPageSize();
    }

    private boolean hasWholeHeader() {
      return switch (header.type()) {
        case DATA_PAGE -> header.dataPageHeader() != null;
        case DATA_PAGE_V2 -> header.dataPageHeaderV2() != null;
        case DICTIONARY_PAGE -> header.dictionaryPageHeader() != null;
        case INDEX_PAGE -> true;
      };
    }

    int rows() {
      return switch (header.type()) {
        case DATA_PAGE -> header.dataPageHeader().numValues();
        case DATA_PAGE_V2 -> header.dataPageHeaderV2().numValues();
        case DICTIONARY_PAGE, INDEX_PAGE -> 0;
      };
    }
  }

  /** Takes a page, and exactly its bytes from the input, starting with its header. */
  interface PageVisitor {
    void visit(Page page, InputStream input) throws IOException;
  }

  /** Leaves the statistics out, since they may be as large as two of the values. */
  static Chunk of(ColumnSchema column, ColumnChunk chunk, int rows) {
    ColumnMetaData all = chunk.metaData();
    ColumnMetaData kept =
        new ColumnMetaData(
            all.type(),
            all.encodings(),
            all.pathInSchema(),
            all.codec(),
            all.numValues(),
            all.totalUncompressedSize(),
            all.totalCompressedSize(),
            Map.of(),
            all.dataPageOffset(),
            all.dictionaryPageOffset(),
            null,
            null,
            null,
            null);
    return new Chunk(column, kept, chunk.chunkStartOffset(), rows);
  }

  long end() {
    return start + metadata.totalCompressedSize();
  }

  /** Takes the file's bytes from the chunk's start on. */
  void forEachPage(InputStream bytes, PageVisitor visitor) throws IOException {
    InputStream input = new BufferedInputStream(bytes);
    long position = start;
    for (int left = rows; left > 0; ) {
      Page page = peek(input, position);
      if (!page.hasWholeHeader()) {
        throw new IOException("a page's header does not fit its type");
      }
      if (page.end() > end() || page.rows() > left) {
        throw new IOException("a row group has other pages than its footer says");
      }
      visitor.visit(page, input);
      left -= page.rows();
      position = page.end();
    }
  }

  private static Page peek(InputStream input, long position) throws IOException {
    for (int size = USUAL_HEADER_BYTES; ; size *= 8) {
      input.mark(size);
      byte[] bytes = input.readNBytes(size);
      input.reset();
      ThriftCompactReader thrift = new ThriftCompactReader(ByteBuffer.wrap(bytes));
      try {
        PageHeader header = PageHeaderReader.read(thrift);
        return new Page(header, position, position + thrift.getBytesRead());
      } catch (EOFException e) {
        if (bytes.length < size || size >= MAX_HEADER_BYTES) {
          throw e;
        }
      }
    }
  }
}
