package io.batchbus.reader;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.batch.Node;
import io.batchbus.source.Field;
import io.batchbus.source.RaggedRow;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.AbstractList;

/**
 * A ragged field, or one of text or bytes, in all rows of the pool. A row is read when it is asked
 * for.
 */
final class ValueColumn extends AbstractList<Node> {
  private final Field field;
  private final MemorySegment rows;

  private final long offset;

  ValueColumn(Field field, MemorySegment rows, long offset) {
    this.offset = offset;
    this.field = field;
    this.rows = rows;
  }

  @Override
  public Node get(int row) {
    long start = row * field.rowBytes();
    if (field.isRagged()) {
      RaggedRow ragged = new RaggedRow(field, rows.asSlice(start, field.rowBytes()));
      return new Node.Tensor(
          field.type(),
          ragged.shape().stream().map(Integer::longValue).toList(),
          ragged.values(),
          offset + start + RaggedRow.HEADER_BYTES);
    }
    int length = rows.get(JAVA_INT, start);
    if (length < 0) {
      return new Node.Value(null);
    }
    byte[] bytes = rows.asSlice(start + Integer.BYTES, length).toArray(JAVA_BYTE);
    return new Node.Value(
        field.form() == Field.Form.TEXT
            ? new String(bytes, UTF_8)
            : new Node.Bytes(ByteBuffer.wrap(bytes)));
  }

  @Override
  public int size() {
    return (int) (rows.byteSize() / field.rowBytes());
  }
}
