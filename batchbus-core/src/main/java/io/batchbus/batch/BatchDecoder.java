package io.batchbus.batch;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.ElementType;
import java.lang.foreign.MemorySegment;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.function.Supplier;

/** Reads one encoded batch's index. */
final class BatchDecoder {
  private final MemorySegment pool;
  private final long start;
  private final ByteBuffer index;

  BatchDecoder(MemorySegment pool, long start) {
    this.pool = pool;
    this.start = start;
    index =
        pool.asSlice(
                start + pool.get(EncodedBatch.U64, start),
                pool.get(EncodedBatch.U64, start + Long.BYTES))
            .asByteBuffer()
            .order(ByteOrder.LITTLE_ENDIAN);
  }

  EncodedBatch encoded() {
    int rows = index.getInt();
    String whyNotRows = text();
    return new EncodedBatch(node(), rows, whyNotRows);
  }

  private Node node() {
    byte tag = index.get();
    return switch (tag) {
      case EncodedBatch.TENSOR -> tensor();
      case EncodedBatch.BRANCH -> {
        Node.Kind kind = EncodedBatch.KINDS.get(index.get());
        boolean perRow = index.get() != 0;
        yield new Node.Branch(
            kind, text(), list(() -> value(index.get())), list(this::node), perRow);
      }
      case EncodedBatch.FORM -> {
        text(); // The class that it has in Python, and that object's state.
        node();
        yield node();
      }
      default -> value(tag);
    };
  }

  private Node tensor() {
    index.get(); // What it was to a Python producer.
    ElementType type = ElementType.valueOf(text().toUpperCase(Locale.ROOT));
    List<Long> shape = list(index::getLong);
    long offset = start + index.getLong();
    long bytes = shape.stream().reduce((long) type.byteSize(), Math::multiplyExact);
    return new Node.Tensor(type, shape, pool.asSlice(offset, bytes), offset);
  }

  private Node.Value value(byte tag) {
    return new Node.Value(
        switch (tag) {
          case EncodedBatch.BOOL -> index.get() != 0;
          case EncodedBatch.INT -> index.getLong();
          case EncodedBatch.BIG_INT -> new BigInteger(text(), 16);
          case EncodedBatch.FLOAT -> index.getDouble();
          case EncodedBatch.TEXT -> text();
          case EncodedBatch.BYTES -> new Node.Bytes(ByteBuffer.wrap(bytes()));
          default -> null;
        });
  }

  private byte[] bytes() {
    byte[] bytes = new byte[index.getInt()];
    index.get(bytes);
    return bytes;
  }

  private String text() {
    return new String(bytes(), UTF_8);
  }

  private <T> List<T> list(Supplier<T> each) {
    List<T> values = new ArrayList<>();
    for (int left = index.getInt(); left > 0; left--) {
      values.add(each.get());
    }
    return values;
  }
}
