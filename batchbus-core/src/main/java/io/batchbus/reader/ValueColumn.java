package io.batchbus.reader;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.batch.Node;
import io.batchbus.source.Field;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.AbstractList;

/** A field of text or bytes in all rows of the pool. A row is read when it is asked for. */
final class ValueColumn extends AbstractList<Node> {
  private final Field field;
  private final MemorySegment rows;

  ValueColumn(Field field, MemorySegment rows) {
    this.field = field;
    this.rows = rows;
  }

  @Override
  public Node get(int row) {
    long start = row * field.rowBytes();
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
