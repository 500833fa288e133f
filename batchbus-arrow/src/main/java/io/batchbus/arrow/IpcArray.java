package io.batchbus.arrow;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.ElementType;
import io.batchbus.arrow.IpcMessages.Batch;
import io.batchbus.arrow.IpcMessages.Dictionary;
import io.batchbus.pipeline.source.arrow.ArrowReader.Buffer;
import io.batchbus.pipeline.source.arrow.ArrowReader.Location;
import io.batchbus.pipeline.source.table.TableFile;
import io.batchbus.pipeline.source.table.TableFile.ColumnType;
import io.batchbus.pipeline.source.table.TableFile.Kind;
import java.io.IOException;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import org.apache.arrow.flatbuf.FieldNode;
import org.apache.arrow.flatbuf.Type;
import org.jspecify.annotations.Nullable;

/** The values of one field in one batch. A buffer is read when a value first needs it. */
final class IpcArray {
  private static final int VALIDITY = 0;

  /** The buffer of numbers, offsets or views. */
  private static final int VALUES = 1;

  /** The first buffer that offsets or views point into. */
  private static final int DATA = 2;

  /** A view: i32 length, and then up to 12 bytes, or else 4 of them, i32 buffer and i32 offset. */
  private static final int VIEW_BYTES = 16;

  private static final int MAX_INLINE_BYTES = 12;

  /** What a buffer of a compressed batch gives as its size if it was left as it is. */
  private static final long LEFT_PLAIN = -1;

  /** Gives the values of a dictionary's batch, which many record batches may share. */
  interface Dictionaries {
    IpcArray of(IpcField field, Batch batch) throws IOException;
  }

  private final IpcInput input;
  private final IpcField field;
  private final Batch batch;
  private final Dictionaries dictionaries;
  private final ColumnType type;
  private final byte layout;
  private final long length;
  private final boolean hasNulls;
  private final int firstBuffer;
  private final int bufferCount;
  private final Map<Integer, Buffer> buffers = new HashMap<>();
  private final Map<Integer, ByteBuffer> contents = new HashMap<>();
  private final List<IpcArray> children = new ArrayList<>();

  /** The batches of its dictionary, by the first index of each. */
  private final TreeMap<Long, IpcArray> dictionary = new TreeMap<>();

  IpcArray(IpcInput input, IpcField field, Batch batch, Dictionaries dictionaries)
      throws IOException {
    this.input = input;
    this.field = field;
    this.batch = batch;
    this.dictionaries = dictionaries;
    type = field.isEncoded() ? field.indexType() : field.type();
    layout = field.isEncoded() ? Type.Int : field.field().typeType();
    FieldNode node = nodeOf(field, batch);
    length = node.length();
    hasNulls = node.nullCount() != 0;
    long first = field.place().buffer();
    for (int earlier = 0; earlier < field.place().views(); earlier++) {
      first += dataBuffersOf(earlier);
    }
    firstBuffer = Math.toIntExact(first);
    boolean hasViews = layout == Type.BinaryView || layout == Type.Utf8View;
    bufferCount = Math.toIntExact(DATA + (hasViews ? dataBuffersOf(field.place().views()) : 1));
    if (field.isEncoded()) {
      addDictionary();
    } else if (type.depth() > 0) {
      children.add(child(field.children().getFirst()));
    }
  }

  static FieldNode nodeOf(IpcField field, Batch batch) {
    return batch.header().nodes(inside(field.place().node(), batch.header().nodesLength()));
  }

  private long dataBuffersOf(int views) {
    return batch
        .header()
        .variadicBufferCounts(inside(views, batch.header().variadicBufferCountsLength()));
  }

  private void addDictionary() throws IOException {
    List<Batch> newestFirst = new ArrayList<>();
    for (Optional<Dictionary> part =
            Optional.ofNullable(batch.dictionaries().get(field.field().dictionary().id()));
        part.isPresent();
        part = part.get().earlier()) {
      newestFirst.add(part.get().batch());
    }
    long start = 0;
    for (Batch part : newestFirst.reversed()) {
      dictionary.put(start, dictionaries.of(field.dictionary(), part));
      start += part.header().length();
    }
  }

  IpcArray child(IpcField child) throws IOException {
    return new IpcArray(input, child, batch, dictionaries);
  }

  boolean isNull(long row) throws IOException {
    int at = inside(row, length);
    return layout == Type.Null || (hasNulls && !bit(VALIDITY, at));
  }

  /** Returns a value as {@link TableFile#read} gives it, but the {@link Location} of bytes. */
  @Nullable Object get(long row) throws IOException {
    if (isNull(row)) {
      return null;
    }
    int at = (int) row;
    if (field.isEncoded()) {
      long index = ((Number) number(at)).longValue();
      Map.Entry<Long, IpcArray> part = dictionary.floorEntry(index);
      if (part == null) {
        throw new IOException("a column points outside its dictionary");
      }
      return part.getValue().get(index - part.getKey());
    }
    return switch (layout) {
      case Type.Bool, Type.Int, Type.FloatingPoint -> number(at);
      case Type.Decimal -> decimal(at);
      case Type.List, Type.LargeList -> list(offset(at), offset(at + 1));
      case Type.FixedSizeList -> list(row * field.listSize(), (row + 1) * field.listSize());
      case Type.BinaryView, Type.Utf8View -> view(at);
      default -> bytes(DATA, offset(at), offset(at + 1) - offset(at));
    };
  }

  private Object number(int at) throws IOException {
    if (type.element() == ElementType.BOOL) {
      return bit(VALUES, at) ? 1L : 0L;
    }
    ByteBuffer values = content(VALUES);
    int position = Math.multiplyExact(at, type.element().byteSize());
    return switch (type.element()) {
      case INT8 -> (long) values.get(position);
      case UINT8 -> Byte.toUnsignedLong(values.get(position));
      case INT16 -> (long) values.getShort(position);
      case UINT16 -> Short.toUnsignedLong(values.getShort(position));
      case INT32 -> (long) values.getInt(position);
      case UINT32 -> Integer.toUnsignedLong(values.getInt(position));
      case UINT64 -> TableFile.unsigned(values.getLong(position));
      case FLOAT16 -> (double) Float.float16ToFloat(values.getShort(position));
      case FLOAT32 -> (double) values.getFloat(position);
      case FLOAT64 -> values.getDouble(position);
      default -> values.getLong(position);
    };
  }

  private Object decimal(int at) throws IOException {
    byte[] highFirst = new byte[inside(field.decimal().bitWidth(), 257) / Byte.SIZE];
    int last = Math.multiplyExact(at + 1, highFirst.length) - 1;
    for (int n = 0; n < highFirst.length; n++) {
      highFirst[n] = content(VALUES).get(last - n);
    }
    return TableFile.decimal(new BigInteger(highFirst), field.decimal().scale());
  }

  private long offset(int at) throws IOException {
    return layout == Type.LargeList || layout == Type.LargeBinary || layout == Type.LargeUtf8
        ? content(VALUES).getLong(Math.multiplyExact(at, Long.BYTES))
        : content(VALUES).getInt(Math.multiplyExact(at, Integer.BYTES));
  }

  private List<@Nullable Object> list(long from, long to) throws IOException {
    inside(from, to + 1);
    List<@Nullable Object> items = new ArrayList<>();
    for (long item = from; item < to; item++) {
      items.add(children.getFirst().get(item));
    }
    return items;
  }

  private Object view(int at) throws IOException {
    ByteBuffer views = content(VALUES);
    int view = Math.multiplyExact(at, VIEW_BYTES);
    int count = views.getInt(view);
    return count <= MAX_INLINE_BYTES
        ? bytes(VALUES, view + (long) Integer.BYTES, count)
        : bytes(
            DATA + inside(views.getInt(view + 8), bufferCount - DATA),
            views.getInt(view + 12),
            count);
  }

  private Object bytes(int number, long offset, long count) throws IOException {
    Buffer buffer = buffer(number);
    if (offset < 0 || count < 0 || count > buffer.bytes() - offset) {
      throw new IOException("a value lies outside its buffer");
    }
    return type.kind() == Kind.TEXT
        ? new String(content(number).array(), (int) offset, (int) count, UTF_8)
        : new Location(buffer, offset, count);
  }

  private boolean bit(int number, int at) throws IOException {
    return (content(number).get(at / Byte.SIZE) >> (at % Byte.SIZE) & 1) == 1;
  }

  private ByteBuffer content(int number) throws IOException {
    if (!contents.containsKey(number)) {
      contents.put(number, input.read(buffer(number)));
    }
    return Objects.requireNonNull(contents.get(number));
  }

  private Buffer buffer(int number) throws IOException {
    if (!buffers.containsKey(number)) {
      buffers.put(number, find(number));
    }
    return Objects.requireNonNull(buffers.get(number));
  }

  /** In a compressed batch, each buffer that is not empty starts with its size as an i64. */
  private Buffer find(int number) throws IOException {
    var stored =
        batch.header().buffers(inside((long) firstBuffer + number, batch.header().buffersLength()));
    long bytes = stored.length();
    if (stored.offset() < 0 || bytes < 0 || bytes > batch.bodyBytes() - stored.offset()) {
      throw new IOException("a buffer lies outside its record batch");
    }
    long position = batch.body() + stored.offset();
    if (batch.header().compression() == null || bytes == 0) {
      return new Buffer(position, bytes, bytes, Buffer.PLAIN);
    }
    long size = input.read(position, Long.BYTES).getLong();
    long rest = bytes - Long.BYTES;
    if (size < LEFT_PLAIN || rest < 0) {
      throw new IOException("a buffer has a negative size");
    }
    if (size == LEFT_PLAIN) {
      return new Buffer(position + Long.BYTES, rest, rest, Buffer.PLAIN);
    }
    input.requireFits(rest, size);
    return new Buffer(
        position + Long.BYTES,
        rest,
        size,
        Byte.toUnsignedInt(batch.header().compression().codec()));
  }

  /** FlatBuffers checks no index. */
  private static int inside(long index, long count) {
    return Math.toIntExact(Objects.checkIndex(index, count));
  }
}
