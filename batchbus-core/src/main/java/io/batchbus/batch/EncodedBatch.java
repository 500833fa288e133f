package io.batchbus.batch;

import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.util.List;

/**
 * A producer's batch as it lies in a block. {@code docs/protocol.md} gives the bytes.
 *
 * <pre>
 * | u64 index offset | u64 index bytes | tensors, aligned ... | index: rows, why not, tree |
 * </pre>
 *
 * @param rows 1 if it is not rows
 * @param whyNotRows empty if it is
 */
public record EncodedBatch(Node root, int rows, String whyNotRows) {
  static final int PREFACE_BYTES = 16;
  static final ValueLayout.OfLong U64 = ValueLayout.JAVA_LONG.withOrder(ByteOrder.LITTLE_ENDIAN);

  static final byte NONE = 0;
  static final byte BOOL = 1;
  static final byte INT = 2;
  static final byte BIG_INT = 3;
  static final byte FLOAT = 4;
  static final byte TEXT = 5;
  static final byte BYTES = 6;
  static final byte TENSOR = 7;
  static final byte BRANCH = 8;
  static final byte FORM = 9;

  static final List<Node.Kind> KINDS =
      List.of(Node.Kind.LIST, Node.Kind.TUPLE, Node.Kind.NAMED_TUPLE, Node.Kind.DICT);

  /** Returns the batch at that offset. Its tensors stay in the pool. */
  public static EncodedBatch at(MemorySegment pool, long offset) {
    return new BatchDecoder(pool, offset).encoded();
  }
}
