package io.batchbus.batch;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** Lays an encoded batch out, so that its size is known before it is written. */
public final class BatchEncoder {
  private static final int ALIGNMENT = 64;

  /** Large tensors start on a page, so that readers can map those of two blocks side by side. */
  private static final int LARGE_ALIGNMENT = 4096;

  private static final long LARGE_BYTES = 256 << 10;

  private record Placed(long offset, MemorySegment data) {}

  private final List<Placed> tensors = new ArrayList<>();
  private final ByteArrayOutputStream index = new ByteArrayOutputStream();
  private long end = EncodedBatch.PREFACE_BYTES;

  public BatchEncoder(EncodedBatch encoded) {
    number(encoded.rows(), Integer.BYTES);
    text(encoded.whyNotRows());
    add(encoded.root());
  }

  public long byteSize() {
    return end + index.size();
  }

  public void write(MemorySegment extent) {
    tensors.forEach(tensor -> extent.asSlice(tensor.offset()).copyFrom(tensor.data()));
    extent.set(EncodedBatch.U64, 0, end);
    extent.set(EncodedBatch.U64, Long.BYTES, index.size());
    extent.asSlice(end).copyFrom(MemorySegment.ofArray(index.toByteArray()));
  }

  private void add(Node node) {
    switch (node) {
      case Node.Value value -> add(value);
      case Node.Tensor tensor -> {
        int alignment = tensor.data().byteSize() < LARGE_BYTES ? ALIGNMENT : LARGE_ALIGNMENT;
        end = Math.ceilDiv(end, alignment) * alignment;
        index.write(EncodedBatch.TENSOR);
        index.write(0); // To Python it is an array.
        text(tensor.type().toString());
        number(tensor.shape().size(), Integer.BYTES);
        tensor.shape().forEach(length -> number(length, Long.BYTES));
        number(end, Long.BYTES);
        tensors.add(new Placed(end, tensor.data()));
        end += tensor.data().byteSize();
      }
      case Node.Branch branch -> {
        index.write(EncodedBatch.BRANCH);
        index.write(EncodedBatch.KINDS.indexOf(branch.kind()));
        index.write(branch.perRow() ? 1 : 0);
        text(branch.name());
        number(branch.keys().size(), Integer.BYTES);
        branch.keys().forEach(this::add);
        number(branch.children().size(), Integer.BYTES);
        branch.children().forEach(this::add);
      }
    }
  }

  private void add(Node.Value value) {
    switch (value.value()) {
      case null -> index.write(EncodedBatch.NONE);
      case Boolean truth -> tag(EncodedBatch.BOOL).number(truth ? 1 : 0, 1);
      case Long whole -> tag(EncodedBatch.INT).number(whole, Long.BYTES);
      case BigInteger whole -> tag(EncodedBatch.BIG_INT).text(whole.toString(16));
      case Double real ->
          tag(EncodedBatch.FLOAT).number(Double.doubleToRawLongBits(real), Long.BYTES);
      case Node.Bytes(ByteBuffer content) ->
          tag(EncodedBatch.BYTES)
              .bytes(MemorySegment.ofBuffer(content).toArray(ValueLayout.JAVA_BYTE));
      default -> tag(EncodedBatch.TEXT).text(String.valueOf(value.value()));
    }
  }

  private BatchEncoder tag(byte tag) {
    index.write(tag);
    return this;
  }

  private void number(long value, int bytes) {
    for (int i = 0; i < bytes; i++) {
      index.write((int) (value >> (Byte.SIZE * i)));
    }
  }

  private void text(String text) {
    bytes(text.getBytes(UTF_8));
  }

  private void bytes(byte[] bytes) {
    number(bytes.length, Integer.BYTES);
    index.writeBytes(bytes);
  }
}
