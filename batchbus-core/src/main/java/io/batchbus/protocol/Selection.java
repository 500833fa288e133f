package io.batchbus.protocol;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/**
 * The samples that a consumer has chosen: by number, by class, or with neither all of them. Its
 * bytes are also in checkpoints, so they must stay as they are:
 *
 * <pre>
 * | [text] classes | [u8] a bit for each sample | [f32] weights |
 * </pre>
 *
 * @param weights one for each sample, or none. Nobody may change them, or the numbers
 */
public record Selection(BitSet numbers, List<String> classes, FloatBuffer weights) {
  public static final Selection ALL =
      new Selection(new BitSet(), List.of(), FloatBuffer.allocate(0));

  public boolean hasSubset() {
    return !numbers.isEmpty() || !classes.isEmpty();
  }

  public boolean hasWeights() {
    return weights.limit() > 0;
  }

  public byte[] toBytes() {
    List<byte[]> names = classes.stream().map(name -> name.getBytes(UTF_8)).toList();
    byte[] bits = numbers.toByteArray();
    long size =
        (3L + names.size() + weights.limit()) * Integer.BYTES
            + names.stream().mapToInt(name -> name.length).sum()
            + bits.length;
    ByteBuffer bytes = ByteBuffer.allocate(Math.toIntExact(size)).order(ByteOrder.LITTLE_ENDIAN);
    bytes.putInt(names.size());
    names.forEach(name -> bytes.putInt(name.length).put(name));
    bytes.putInt(bits.length).put(bits).putInt(weights.limit());
    bytes.asFloatBuffer().put(weights.duplicate());
    return bytes.array();
  }

  /** No bytes at all mean all samples. */
  public static Selection of(byte[] encoded) {
    if (encoded.length == 0) {
      return ALL;
    }
    ByteBuffer bytes = ByteBuffer.wrap(encoded).order(ByteOrder.LITTLE_ENDIAN);
    try {
      List<String> classes = new ArrayList<>();
      for (int left = bytes.getInt(); left > 0; left--) {
        classes.add(UTF_8.decode(next(bytes, 1)).toString());
      }
      BitSet numbers = BitSet.valueOf(next(bytes, 1));
      return new Selection(numbers, classes, next(bytes, Float.BYTES).asFloatBuffer());
    } catch (BufferUnderflowException | IndexOutOfBoundsException | ArithmeticException e) {
      throw new ProtocolException("a selection is shorter than its contents");
    }
  }

  private static ByteBuffer next(ByteBuffer bytes, int itemBytes) {
    int length = Math.multiplyExact(bytes.getInt(), itemBytes);
    ByteBuffer items = bytes.slice(bytes.position(), length).order(ByteOrder.LITTLE_ENDIAN);
    bytes.position(bytes.position() + length);
    return items;
  }
}
